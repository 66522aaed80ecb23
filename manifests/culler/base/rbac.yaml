# Generated from manifests/chart by `python -m tests.shipping.generate`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ballast-culler-standalone"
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "ballast-culler-standalone"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "ballast-culler-standalone"
subjects:
  - kind: ServiceAccount
    name: "ballast-culler"
    namespace: "ballast-culler"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "ballast-culler"
  namespace: "ballast-culler"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "ballast-culler"
  namespace: "ballast-culler"
rules:
  # A JupyterHub's clocks. A server-side apply, unlike a POST, can be limited to a name.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [ballast-culler-clocks]
    verbs: [get, create, patch]
  # RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [ballast-culler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "ballast-culler"
  namespace: "ballast-culler"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "ballast-culler"
subjects:
  - kind: ServiceAccount
    name: "ballast-culler"
    namespace: "ballast-culler"
