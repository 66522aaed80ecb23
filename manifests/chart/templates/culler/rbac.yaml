{{- if ne .Values.culler.runAs "None" }}
{{- $name := print (include "ballast.fullname" .) "-culler" }}
{{- $apart := eq .Values.culler.runAs "Deployment" }}
{{- $account := $apart | ternary $name (include "ballast.serviceAccountName" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "ballast.metadata" (dict "root" . "name" $name "clusterScoped" true) | nindent 2 }}
rules:
  - apiGroups: [kubeflow.org]
    resources: [notebooks, workspaces]
    verbs: [list, watch{{ if include "ballast.culler.acts" . }}, patch{{ end }}]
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
{{ include "ballast.binding" (dict "root" . "name" $name "clusterScoped" true "account" $account) }}
{{- if $apart }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ballast.metadata" (dict "root" . "name" $name) | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ballast.metadata" (dict "root" . "name" $name) | nindent 2 }}
rules:
  # A JupyterHub's clocks. A server-side apply, unlike a POST, can be limited to a name.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-clocks]
    verbs: [get, create, patch]
  {{- if $apart }}
  # RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  {{- end }}
---
{{ include "ballast.binding" (dict "root" . "name" $name "account" $account) }}
{{- end }}
