"""The kinds of object that a view holds. Each has its own watch, which may fail by itself."""

from enum import StrEnum


class Kind(StrEnum):
    """A kind, by its resource name in an RBAC rule."""

    NODES = "nodes"
    PODS = "pods"
    NAMESPACES = "namespaces"
    QUOTAS = "resourcequotas"
    REPLICA_SETS = "replicasets"
    STATEFUL_SETS = "statefulsets"
    DEPLOYMENTS = "deployments"
    JOBS = "jobs"
    BUDGETS = "poddisruptionbudgets"
    SERVICES = "services"
    CLAIMS = "persistentvolumeclaims"
    VOLUMES = "persistentvolumes"
    STORAGE_CLASSES = "storageclasses"
    CSI_DRIVERS = "csidrivers"
    CSI_NODES = "csinodes"
    VOLUME_ATTACHMENTS = "volumeattachments"
    RESOURCE_SLICES = "resourceslices"
    DEVICE_CLASSES = "deviceclasses"
    DEVICE_TAINT_RULES = "devicetaintrules"
    RESOURCE_CLAIMS = "resourceclaims"
    CLAIM_TEMPLATES = "resourceclaimtemplates"
    SPREAD_POLICIES = "spreadpolicies"
    TEAM_POLICIES = "namespacedspreadpolicies"
    CAPACITY_POLICIES = "capacitypolicies"
    CLUSTER_INFOS = "clusterinfos"
    NODE_POOLS = "nodepools"
    EC2_NODE_CLASSES = "ec2nodeclasses"
    AUTO_MODE_NODE_CLASSES = "nodeclasses"
    AUTOSCALER_STATUS = "configmaps"  # Only those named cluster-autoscaler-status.
    AUTOSCALER_BINDINGS = "clusterrolebindings"  # They show which status can be trusted.
    POOL_EVENTS = "events"  # Only those about NodePools.
    WEBHOOKS = "mutatingwebhookconfigurations"
    VALIDATING_WEBHOOKS = "validatingwebhookconfigurations"


Kinds = frozenset[Kind]

# What `ballast serve` watches. The server knows its own settings, and has no right to list webhook
# configurations.
WATCHED = tuple(kind for kind in Kind if kind not in (Kind.WEBHOOKS, Kind.VALIDATING_WEBHOOKS))
# Without these there is no view at all.
ESSENTIAL: Kinds = frozenset({Kind.NODES, Kind.PODS})
# The kinds that are needed to say how much room a node has.
FOR_CAPACITY: Kinds = ESSENTIAL | {Kind.CAPACITY_POLICIES}
BOTH_SPREAD_POLICIES: Kinds = frozenset({Kind.SPREAD_POLICIES, Kind.TEAM_POLICIES})
# The kinds that are needed to say how any pod should be spread. A pod's volumes, its owner and its
# team's policies may need more kinds.
FOR_SPREAD: Kinds = FOR_CAPACITY | {Kind.NAMESPACES, Kind.SPREAD_POLICIES}
# No pin depends on these, but no pod is moved without them.
FOR_EVICTION: Kinds = frozenset({Kind.BUDGETS, Kind.SERVICES})
# These show whether Ballast is installed. Without them, an answer assumes that it is not.
FOR_INSTALLATION: Kinds = frozenset({Kind.WEBHOOKS, Kind.VALIDATING_WEBHOOKS, Kind.SERVICES})
# Only pods with resource claims depend on these. Before 1.34 no cluster serves them.
FOR_DEVICES: Kinds = frozenset(
    {Kind.RESOURCE_SLICES, Kind.DEVICE_CLASSES, Kind.RESOURCE_CLAIMS, Kind.CLAIM_TEMPLATES}
)
# The minor version of Kubernetes from which the scheduler reads each of these by default.
SINCE = {Kind.CSI_DRIVERS: 37, Kind.DEVICE_TAINT_RULES: 37}
# What node autoscalers publish. Most clusters have only some of these, or none.
FOR_AUTOSCALERS: Kinds = frozenset(
    {Kind.NODE_POOLS, Kind.EC2_NODE_CLASSES, Kind.AUTO_MODE_NODE_CLASSES}
    | {Kind.AUTOSCALER_STATUS, Kind.AUTOSCALER_BINDINGS, Kind.POOL_EVENTS}
)
FOR_REBALANCING: Kinds = FOR_SPREAD.union(
    FOR_EVICTION,
    {Kind.REPLICA_SETS, Kind.DEPLOYMENTS, Kind.STATEFUL_SETS},
    {Kind.QUOTAS, Kind.CLAIMS, Kind.VOLUMES},
)
# These kinds only refine a decision, which goes ahead without them. An older ClusterRole does not
# allow them.
OPTIONAL: Kinds = (
    FOR_EVICTION
    | FOR_DEVICES
    | FOR_AUTOSCALERS
    | {
        *SINCE,
        Kind.DEPLOYMENTS,
        Kind.JOBS,
        Kind.TEAM_POLICIES,
        Kind.CSI_NODES,
        Kind.VOLUME_ATTACHMENTS,
    }
)
