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
    resources: [notebooks]
    verbs: [list, watch{{ if include "ballast.culler.acts" . }}, patch{{ end }}]
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [list, watch]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ballast.metadata" (dict "root" . "name" $name) | nindent 2 }}
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
---
{{ include "ballast.binding" (dict "root" . "name" $name "account" $account) }}
{{- end }}
{{- end }}
