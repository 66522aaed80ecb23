"""What the text in each saved field is, so that anonymising knows what it may replace.

A field that is not listed here is replaced, which leaks nothing but may change an answer. So a test
fails until each new field of a saved type has its place below.
"""

import re
from enum import Enum, auto

from webhook.api import annotations
from webhook.api.names import DEFAULT_NAMESPACE, EVICTION_WEBHOOK
from webhook.api.settings import DEFAULTS, Mode
from webhook.cluster import eviction_terms
from webhook.culling.notebook import Key


class Meaning(Enum):
    NAME = auto()  # Somebody chose the text. It matters only how it compares with other names.
    FIXED = auto()  # A word of the API, a label's key, a time, an amount or a fact about hardware.
    MESSAGE = auto()  # A sentence with names in it.
    DOCUMENT = auto()  # JSON or YAML, whose own fields are listed here.
    PAIRS = auto()  # Labels, as in "zone=a,rack=3 (LeastLoaded)".
    HUB_ACTIVITY = auto()  # When each user of a JupyterHub was last active, by the user's name.
    DROPPED = auto()


_NAMES = """
    name generateName namespace namespaces nodeName nominatedNodeName schedulerName hostIP
    priorityClassName runtimeClassName serviceAccountName claimName volumeName storageClassName
    persistentVolumeName volumeHandle resourceClaimName resourceClaimTemplateName deviceClassName
    pool device counterSet constraints.requests requests.name currentRevision updateRevision
    value values args replicaSet id imageConfig podConfig spec.kind zone zoneID
    labels.* matchLabels.* nodeSelector.* selector.* volumes.*
"""
_FIXED = """
    apiVersion kind uid podUid resourceVersion type status phase reason key operator effect
    creationTimestamp deletionTimestamp lastTransitionTime lastTimestamp eventTime startTime
    startedAt time lastProbeTime autoscalerStatus errorCode osImage
    topologyKey whenUnsatisfiable matchLabelKeys mismatchLabelKeys nodeAffinityPolicy
    nodeTaintsPolicy restartPolicy protocol preemptionPolicy medium os.name add drop env.name
    restartPolicyRules.action unknownField
    accessModes volumeMode volumeBindingMode provisioner driver drivers.name scopes scopeName
    podManagementPolicy podReplacementPolicy maxSurge maxUnavailable minAvailable
    unhealthyPodEvictionPolicy operations resources
    allocationMode matchAttribute extendedResourceName expression
    mode after fallbackAfter enforcement pack refreshInterval
    requests.* limits.* overhead.* podFixed.* allocatable.* allocatedResources.* capacity.* hard.*
    used.* min.* max.* default.* defaultRequest.* maxLimitRequestRatio.* resources.* headroom.*
    maxLimitRatio.* keepPerFree.*.* capacity.*.* counters.*.* attributes.*.* rules.*.*
    downSince reserve.* held.* missing.*
"""
# A key is a field's name, or its parent's name and its own. A star stands for any name.
FIELDS = (
    dict.fromkeys(_NAMES.split(), Meaning.NAME)
    | dict.fromkeys(_FIXED.split(), Meaning.FIXED)
    | {
        "message": Meaning.MESSAGE,
        "data.status": Meaning.DOCUMENT,
        "binaryData.*": Meaning.HUB_ACTIVITY,
    }
    | dict.fromkeys(("nodesToAdd", "cannotFollow", "rivals"), Meaning.MESSAGE)
    | dict.fromkeys(("imagesDigest", "errorMessage"), Meaning.DROPPED)
)

_SWITCHES = (
    *(annotations.IGNORE, annotations.ALLOW_PIN, annotations.REBALANCE, "kubeballast.io/survive"),
    annotations.SURGE_EVICTIONS,
    *("istio-injection", "sidecar.istio.io/inject", "linkerd.io/inject", "dapr.io/enabled"),
    "vault.hashicorp.com/agent-inject",
)
_FIXED_ANNOTATIONS = (
    *(annotations.REASON, annotations.DELETION_COST, annotations.OWN_DELETION_COST),
    *(annotations.SCALE_UP_DELAY, eviction_terms.DO_NOT_DISRUPT, eviction_terms.SAFE_TO_EVICT),
    *(*_SWITCHES, *Key, "autoscaling.keda.sh/paused-replicas"),
    *("deployment.kubernetes.io/desired-replicas", "rollout.argoproj.io/desired-replicas"),
)
# Any other saved annotation either holds a name, or matters only by being there.
ANNOTATIONS = (
    dict.fromkeys(_FIXED_ANNOTATIONS, Meaning.FIXED)
    | dict.fromkeys((Key.WARNING, Key.PROBLEM, Key.STOP_REASON), Meaning.MESSAGE)
    | dict.fromkeys((annotations.PIN, annotations.MOVE), Meaning.DOCUMENT)
    | dict.fromkeys((annotations.PREFERENCE, annotations.AUDIT), Meaning.PAIRS)
)

# The values of these labels mean something to Ballast or to an instance catalogue, so their words
# are not replaced.
MEANINGFUL_LABELS = re.compile(
    "|".join(map(re.escape, (*_SWITCHES, annotations.RESERVE)))
    + r"|(beta\.|node\.)?kubernetes\.io/(os|arch|instance-type)|[\w.-]+\.kubernetes\.io/region"
    r"|karpenter\.sh/capacity-type|karpenter\.k8s\.aws/instance-.*|pod-security\.kubernetes\.io/.*"
    r"|eks\.amazonaws\.com/(capacityType|compute-type)|cloud\.google\.com/gke-(gpu|max-shared).*"
    r"|(nvidia|amd)\.com/.*"
)
# The words of the names that mean something to Kubernetes or to Ballast.
KNOWN_NAMES = " ".join(
    (
        "default kube-system kube-public kube-node-lease system-cluster-critical true false 0",
        "disabled virtual-kubelet cluster-autoscaler-status authenticated.spread.kubeballast.io",
        EVICTION_WEBHOOK,
        "openshift-machine-api",
        "spot Spot SPOT ec2spot Ec2Spot preemptible",  # Under any key, these mark a spot node.
        "serve --mode --rebalance --scheduler-name",
        *(DEFAULT_NAMESPACE, *DEFAULTS.schedulers, *Mode, *map(str.lower, Mode)),
    )
)
# The words in the messages of the scheduler, the disruption controller and Ballast's filter, apart
# from names.
MESSAGE_WORDS = frozenset(
    """
    a affinity all already an and another anti any are available be because bind bound cannot
    capacitypolicy claim claims conflict constraints controller controllers count cpu deleted
    did didn disk does domain ephemeral exceed existing failed find for found free from gpu had
    has have headroom helpful immediate implement in incoming ineligible insufficient io is it k8s
    keep keeps kubernetes label limit many match max memory missing mode never no node nodeaffinity
    nodes not of on only or persistent persistentvolume persistentvolumeclaim persistentvolumeclaims
    plugin pod pods ports preemption preemptionpolicy ready requested required resourceclaim rules s
    same satisfy scale scheduling selector spread storage subresource t taint that the to too
    topology unbound unreachable unschedulable untolerated use victims volume volumes was were with
    zone
    """.split()  # noqa: SIM905
)
