"""The kinds of object that Ballast uses, and where the API serves them."""

from typing import NamedTuple
from urllib.parse import quote


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, namespace: str | None = None, name: str = "", subresource: str = "") -> str:
        parts = ["/apis" if "/" in self.api_version else "/api", self.api_version]
        if self.namespaced and namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts += [self.plural, quote(name, safe=""), subresource]
        return "/".join(part for part in parts if part)


PODS = Resource("v1", "Pod", "pods", True)
NODES = Resource("v1", "Node", "nodes", False)
NAMESPACES = Resource("v1", "Namespace", "namespaces", False)
EVENTS = Resource("v1", "Event", "events", True)
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", True)
SECRETS = Resource("v1", "Secret", "secrets", True)
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts", True)
QUOTAS = Resource("v1", "ResourceQuota", "resourcequotas", True)
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)
VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes", False)
STORAGE_CLASSES = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses", False)
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", True)
REPLICA_SETS = Resource("apps/v1", "ReplicaSet", "replicasets", True)
STATEFUL_SETS = Resource("apps/v1", "StatefulSet", "statefulsets", True)
DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets", True)
PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)
JOBS = Resource("batch/v1", "Job", "jobs", True)
CRON_JOBS = Resource("batch/v1", "CronJob", "cronjobs", True)
REPLICATION_CONTROLLERS = Resource("v1", "ReplicationController", "replicationcontrollers", True)
ROLLOUTS = Resource("argoproj.io/v1alpha1", "Rollout", "rollouts", True)
AUTOSCALERS = Resource(
    "autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", True
)
SCALED_OBJECTS = Resource("keda.sh/v1alpha1", "ScaledObject", "scaledobjects", True)
BUDGETS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", True)
SERVICES = Resource("v1", "Service", "services", True)
CSI_DRIVERS = Resource("storage.k8s.io/v1", "CSIDriver", "csidrivers", False)
CSI_NODES = Resource("storage.k8s.io/v1", "CSINode", "csinodes", False)
VOLUME_ATTACHMENTS = Resource("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", False)
DEFINITIONS = Resource(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False
)
CLUSTER_ROLE_BINDINGS = Resource(
    "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", False
)
LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases", True)
TOKEN_REVIEWS = Resource("authentication.k8s.io/v1", "TokenReview", "tokenreviews", False)
ACCESS_REVIEWS = Resource(
    "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", False
)

_ADMISSION = "admissionregistration.k8s.io/v1"
MUTATING_WEBHOOKS = Resource(
    _ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", False
)
VALIDATING_WEBHOOKS = Resource(
    _ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False
)

DRA = "resource.k8s.io/v1"
RESOURCE_SLICES = Resource(DRA, "ResourceSlice", "resourceslices", False)
DEVICE_CLASSES = Resource(DRA, "DeviceClass", "deviceclasses", False)
DEVICE_TAINT_RULES = Resource(DRA, "DeviceTaintRule", "devicetaintrules", False)
RESOURCE_CLAIMS = Resource(DRA, "ResourceClaim", "resourceclaims", True)
CLAIM_TEMPLATES = Resource(DRA, "ResourceClaimTemplate", "resourceclaimtemplates", True)

NODE_POOLS = Resource("karpenter.sh/v1", "NodePool", "nodepools", False)
EC2_NODE_CLASSES = Resource("karpenter.k8s.aws/v1", "EC2NodeClass", "ec2nodeclasses", False)
AUTO_MODE_NODE_CLASSES = Resource("eks.amazonaws.com/v1", "NodeClass", "nodeclasses", False)

BALLAST_GROUP = "kubeballast.io"
_BALLAST = f"{BALLAST_GROUP}/v1alpha1"
SPREAD_POLICIES = Resource(_BALLAST, "SpreadPolicy", "spreadpolicies", False)
TEAM_POLICIES = Resource(_BALLAST, "NamespacedSpreadPolicy", "namespacedspreadpolicies", True)
CAPACITY_POLICIES = Resource(_BALLAST, "CapacityPolicy", "capacitypolicies", False)
RESERVE_POLICIES = Resource(_BALLAST, "ReservePolicy", "reservepolicies", False)
CLUSTER_INFOS = Resource(_BALLAST, "ClusterInfo", "clusterinfos", False)

# The kinds whose controllers replace their pods when the template changes.
ROLLED_OUT = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS)
