"""Finds the namespaces in which Cluster Autoscaler's status ConfigMap can be trusted.

Any team can create a ConfigMap of that name. But a team cannot create a ClusterRoleBinding, and
Cluster Autoscaler needs one to read nodes, wherever it is installed.
"""

from msgspec.structs import force_setattr

from webhook.api.names import KUBE_SYSTEM
from webhook.api.objects import Fields, Object

# No team is given these namespaces, so they are trusted without a ClusterRoleBinding. That helps
# the many users who may not list ClusterRoleBindings.
SYSTEM_NAMESPACES = frozenset({KUBE_SYSTEM, "openshift-machine-api"})

_NAME = "cluster-autoscaler"
_NAMING_LABELS = ("app.kubernetes.io/name", "helm.sh/chart", "k8s-app")


class _Subject(Fields):
    kind: str = ""
    namespace: str = ""


class _RoleReference(Fields):
    name: str = ""


class ClusterRoleBinding(Object):
    role_ref: _RoleReference = _RoleReference()
    subjects: tuple[_Subject, ...] | None = None

    def __post_init__(self) -> None:
        """Keep only the subjects that are Cluster Autoscaler's, so that no others are saved."""
        labels = self.metadata.labels or {}
        names = (self.metadata.name, self.role_ref.name, *map(labels.get, _NAMING_LABELS))
        is_autoscalers = any(_NAME in name for name in names if name)
        accounts = (each for each in self.subjects or () if each.kind == "ServiceAccount")
        force_setattr(self, "subjects", tuple(accounts) if is_autoscalers else None)


def autoscaler_namespaces_of(binding: ClusterRoleBinding) -> frozenset[str]:
    return frozenset(each.namespace for each in binding.subjects or ())
