"""From a manifest to the pod that would really run. Every command that reads one comes here.

Its controller adds labels and tolerations, the API server's admission plugins add defaults or
refuse it, and the kubelet refuses a pod for another operating system.
"""

from webhook.admission.admitting import AdmittedPod, admit
from webhook.admission.surroundings import Surroundings

__all__ = ["AdmittedPod", "Surroundings", "admit"]
