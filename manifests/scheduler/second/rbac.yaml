# Generated from manifests/chart by `python -m tests.shipping.generate`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "ballast-scheduler"
  namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "ballast-scheduler"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "system:kube-scheduler"
subjects:
  - kind: ServiceAccount
    name: "ballast-scheduler"
    namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "ballast-scheduler-volumes"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "system:volume-scheduler"
subjects:
  - kind: ServiceAccount
    name: "ballast-scheduler"
    namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "ballast-scheduler"
  namespace: "ballast-system"
rules:
  # system:kube-scheduler may create any Lease, but renew only the cluster scheduler's.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [ballast-scheduler]
    verbs: [get, update]
---
# kube-scheduler reads the extender's CA only at start, so Ballast rolls it when the CA changes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "ballast-restarts-scheduler"
  namespace: "ballast-system"
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [ballast-scheduler]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "ballast-scheduler"
  namespace: "ballast-system"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "ballast-scheduler"
subjects:
  - kind: ServiceAccount
    name: "ballast-scheduler"
    namespace: "ballast-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "ballast-restarts-scheduler"
  namespace: "ballast-system"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "ballast-restarts-scheduler"
subjects:
  - kind: ServiceAccount
    name: "ballast"
    namespace: "ballast-system"
