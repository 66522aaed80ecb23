"""The fields of a pod whose effect on scheduling Ballast knows, even if that effect is none.

A newer Kubernetes may add a field that confines a pod, as `schedulingGroup` does. Decoding would
skip it in silence. So each pod is read a second time, by a decoder that stops at any other field.
"""

import re
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import replace

from webhook.api.objects import Pod
from webhook.api.selectors import NODE_LABELS_OF_PODS

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_ABOUT_PODS = f"{_REQUIRED}:PodAffinityTerm {_PREFERRED}"

# By the name of each type in the API's schema. A colon names the type that a field holds.
KNOWN_FIELDS = {
    "PodSpec": """
        activeDeadlineSeconds affinity:Affinity automountServiceAccountToken containers:Container
        dnsConfig dnsPolicy enableServiceLinks ephemeralContainers hostAliases hostIPC hostNetwork
        hostPID hostUsers hostname hostnameOverride imagePullSecrets initContainers:Container
        nodeName nodeSelector os overhead preemptionPolicy priority priorityClassName readinessGates
        resourceClaims:PodResourceClaim resources:ResourceRequirements restartPolicy
        runtimeClassName schedulerName schedulingGates securityContext serviceAccount
        serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain
        terminationGracePeriodSeconds tolerations:Toleration
        topologySpreadConstraints:TopologySpreadConstraint volumes:Volume
    """,
    "Container": """
        args command env envFrom image imagePullPolicy lifecycle livenessProbe name
        ports:ContainerPort readinessProbe resizePolicy resources:ResourceRequirements restartPolicy
        restartPolicyRules securityContext startupProbe stdin stdinOnce terminationMessagePath
        terminationMessagePolicy tty volumeDevices volumeMounts:VolumeMount workingDir
    """,
    "ContainerPort": "containerPort hostIP hostPort name protocol",
    "ResourceRequirements": "claims limits requests",
    "PodResourceClaim": "name resourceClaimName resourceClaimTemplateName",
    "Volume": """
        awsElasticBlockStore azureDisk azureFile cephfs cinder configMap csi downwardAPI
        emptyDir:EmptyDirVolumeSource ephemeral fc flexVolume flocker gcePersistentDisk gitRepo
        glusterfs hostPath image iscsi name nfs persistentVolumeClaim photonPersistentDisk
        portworxVolume projected quobyte rbd scaleIO secret storageos vsphereVolume
    """,
    "EmptyDirVolumeSource": "medium sizeLimit",
    "VolumeMount": "mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr",
    "Affinity": "nodeAffinity:NodeAffinity podAffinity:PodAffinity podAntiAffinity:PodAntiAffinity",
    "NodeAffinity": f"{_REQUIRED}:NodeSelector {_PREFERRED}",
    "NodeSelector": "nodeSelectorTerms:NodeSelectorTerm",
    "NodeSelectorTerm": "matchExpressions matchFields",
    "PodAffinity": _ABOUT_PODS,
    "PodAntiAffinity": _ABOUT_PODS,
    "PodAffinityTerm": """
        labelSelector matchLabelKeys mismatchLabelKeys namespaceSelector namespaces topologyKey
    """,
    "Toleration": "effect key operator tolerationSeconds value",
    "TopologySpreadConstraint": """
        labelSelector matchLabelKeys maxSkew minDomains nodeAffinityPolicy nodeTaintsPolicy
        topologyKey whenUnsatisfiable
    """,
}

_UNKNOWN = re.compile(r"Object contains unknown field `(.*)` - at `\$\.(.*)`", re.DOTALL)
_LONGEST_NAME = 60
# A label that the pod's creator wrote is listed in its managedFields. One from its node is not.
_WRITTEN_LABELS = [f'"f:{label}"'.encode() for label in NODE_LABELS_OF_PODS]


@cache
def _closed(type_name: str) -> Any:
    fields: list[Any] = []
    for name, _, held in (each.partition(":") for each in KNOWN_FIELDS[type_name].split()):
        inner = held and _closed(held)
        fields.append((name, inner | list[inner] | None if inner else msgspec.Raw, None))  # type: ignore[valid-type]
    return msgspec.defstruct(type_name, fields, forbid_unknown_fields=True, gc=False)


_decode = msgspec.json.Decoder(Pod).decode
_decode_closed = msgspec.json.Decoder(
    msgspec.defstruct("Pod", [("spec", _closed("PodSpec"), None)])
).decode


def decode_pod(raw: bytes | msgspec.Raw) -> Pod:
    """A pod as the API server sends it, with what only its whole text can tell."""
    pod = with_unknown_field(_decode(raw), raw)
    if pod.spec.node_name and not NODE_LABELS_OF_PODS.isdisjoint(pod.metadata.labels or ()):
        text = bytes(raw)
        if any(each in text for each in _WRITTEN_LABELS):
            return replace(pod, has_own_node_labels=True)
    return pod


def with_unknown_field(pod: Pod, raw: bytes | msgspec.Raw) -> Pod:
    """`raw` is the pod's JSON. Only its first unknown field is named."""
    try:
        _decode_closed(raw)
    except msgspec.ValidationError as error:
        if (found := _UNKNOWN.fullmatch(str(error))) and not pod.spec.unknown_field:
            path = f"{found[2]}.{found[1][:_LONGEST_NAME]}"
            return replace(pod, spec=replace(pod.spec, unknown_field=path))
    return pod
