{{- if .Values.scheduler.enabled }}
{{- $name := print (include "ballast.fullname" .) "-scheduler" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ballast.metadata" (dict "root" . "name" $name) | nindent 2 }}
---
{{ include "ballast.binding" (dict "root" . "name" $name "clusterScoped" true "role" "system:kube-scheduler" "account" $name) }}
---
{{ include "ballast.binding" (dict "root" . "name" (print $name "-volumes") "clusterScoped" true "role" "system:volume-scheduler" "account" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ballast.metadata" (dict "root" . "name" $name) | nindent 2 }}
rules:
  # system:kube-scheduler may create any Lease, but renew only the cluster scheduler's.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
---
{{ include "ballast.binding" (dict "root" . "name" $name "account" $name) }}
{{- if not .Values.certManager.enabled }}
---
# kube-scheduler reads the extender's CA only at start, so Ballast rolls it when the CA changes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-restarts-scheduler") | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
---
{{ include "ballast.binding" (dict "root" . "suffix" "-restarts-scheduler" "account" (include "ballast.serviceAccountName" .)) }}
{{- end }}
{{- end }}
