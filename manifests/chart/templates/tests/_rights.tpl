{{/* What the test pod needs, as YAML documents. */}}
{{- define "ballast.test.rights" -}}
{{- $name := print (include "ballast.fullname" .) "-test" }}
{{- $namespace := .Values.test.namespace | default $name }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $own := dict "root" . "name" $name "annotations" $hook "account" $name }}
{{- $wide := merge (dict "clusterScoped" true) $own }}
{{- $there := merge (dict "namespace" $namespace) $own }}
{{- if not .Values.test.namespace }}
{{- $labels := merge (dict "pod-security.kubernetes.io/enforce" "restricted") (.Values.webhook.namespaceSelector.matchLabels | default dict) }}
apiVersion: v1
kind: Namespace
metadata:
  {{- include "ballast.metadata" (dict "root" . "name" $name "clusterScoped" true "labels" $labels "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)) | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "ballast.metadata" $wide | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "ballast.fullname" . | quote }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
---
{{ include "ballast.binding" $wide }}
---
# To say why, if there is no answer.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services, pods]
    verbs: [get, list]
---
{{ include "ballast.binding" $own }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ballast.metadata" $there | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
{{ include "ballast.binding" $there }}
{{- end }}
