# Generated from manifests/chart by `python -m tests.shipping.generate`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "ballast"
  namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ballast-culler"
rules:
  - apiGroups: [kubeflow.org]
    resources: [notebooks, workspaces]
    verbs: [list, watch, patch]
  - apiGroups: [kubeflow.org]
    resources: [workspacekinds]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods, namespaces, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# While a move is in progress, Ballast keeps its right to patch pods here, so that it can still undo
# the move if it is taken out of Enforce mode. No rules are given, so that an upgrade leaves them be.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ballast-undo"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ballast"
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, resourcequotas, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, deployments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [spreadpolicies.kubeballast.io, namespacedspreadpolicies.kubeballast.io, capacitypolicies.kubeballast.io, reservepolicies.kubeballast.io, clusterinfos.kubeballast.io]
    verbs: [watch]
  - apiGroups: [kubeballast.io]
    resources: [spreadpolicies, namespacedspreadpolicies, capacitypolicies, reservepolicies, clusterinfos]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list, watch]
  - apiGroups: [eks.amazonaws.com]
    resources: [nodeclasses]
    verbs: [list, watch]
  - apiGroups: [kubeballast.io]
    resources: [spreadpolicies/status, namespacedspreadpolicies/status, capacitypolicies/status, reservepolicies/status, clusterinfos/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [ballast-placeholder, ballast-reserve]
    verbs: [get]
  # Outside Enforce mode Ballast may delete no pod, so it lets go of a reserve by deleting its owner.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [ballast-reserve]
    verbs: [delete]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: ["ballast"]
    verbs: [get, patch]
---
# Bound to nobody. Bind it to whoever may read GET /api/v1/cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ballast-report-reader"
rules:
  - apiGroups: [kubeballast.io]
    resources: [capacityreports]
    verbs: [get]
---
# The rights to change pods. Outside Enforce mode the role stays and is empty, since
# `kubectl apply` would not take away one that is left out.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ballast-enforce"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch, delete]
---
# Empty in the same way where no pod may be moved. Undoing one needs only the role above.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ballast-rebalance"
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [ballast-undo]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "ballast-culler"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "ballast-culler"
subjects:
  - kind: ServiceAccount
    name: "ballast"
    namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "ballast-undo"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "ballast-undo"
subjects:
  - kind: ServiceAccount
    name: "ballast"
    namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "ballast"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "ballast"
subjects:
  - kind: ServiceAccount
    name: "ballast"
    namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "ballast-enforce"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "ballast-enforce"
subjects:
  - kind: ServiceAccount
    name: "ballast"
    namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "ballast-rebalance"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "ballast-rebalance"
subjects:
  - kind: ServiceAccount
    name: "ballast"
    namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "ballast-culler"
  namespace: "ballast-system"
rules:
  # A JupyterHub's clocks. A server-side apply, unlike a POST, can be limited to a name.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [ballast-culler-clocks]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "ballast"
  namespace: "ballast-system"
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [ballast-callers, ballast-tls]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      - "ballast"
      - ballast-culler
    verbs: [get, update]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, delete]
---
# The rights to run placeholders and reserves. It too is empty outside Enforce mode.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "ballast-enforce"
  namespace: "ballast-system"
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "ballast-culler"
  namespace: "ballast-system"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "ballast-culler"
subjects:
  - kind: ServiceAccount
    name: "ballast"
    namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "ballast"
  namespace: "ballast-system"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "ballast"
subjects:
  - kind: ServiceAccount
    name: "ballast"
    namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "ballast-enforce"
  namespace: "ballast-system"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "ballast-enforce"
subjects:
  - kind: ServiceAccount
    name: "ballast"
    namespace: "ballast-system"
