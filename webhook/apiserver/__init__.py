"""Turns a manifest into the pod that would really run. Every command that reads one uses this.

The pod's controller adds labels and tolerations. The API server's admission plugins add defaults or
refuse the pod. The kubelet refuses a pod for another operating system.
"""

from webhook.apiserver.admitting import AdmittedPod, admit
from webhook.apiserver.surroundings import Surroundings

__all__ = ["AdmittedPod", "Surroundings", "admit"]
