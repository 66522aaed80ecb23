"""From a manifest to the pod that would really run. Every command that reads one comes here.

Its controller adds labels and tolerations, the API server's admission plugins add defaults or
refuse it, and the kubelet refuses a pod for another operating system.
"""

from webhook.apiserver.admitting import AdmittedPod, admit
from webhook.apiserver.surroundings import Surroundings

__all__ = ["AdmittedPod", "Surroundings", "admit"]
