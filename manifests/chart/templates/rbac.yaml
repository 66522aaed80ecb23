{{- /* docs/security.md gives the reason for each verb. */ -}}
{{- $name := include "ballast.fullname" . }}
{{- $account := include "ballast.serviceAccountName" . }}
{{- $ownCertificates := not .Values.certManager.enabled }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ballast.metadata" (dict "root" . "name" $account "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "ballast.metadata" (dict "root" . "clusterScoped" true) | nindent 2 }}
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
    resourceNames: [{{ $name }}-placeholder, {{ $name }}-reserve]
    verbs: [get]
  # Outside Enforce mode Ballast may delete no pod, so it lets go of a reserve by deleting its owner.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [{{ $name }}-reserve]
    verbs: [delete]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ quote $name }}]
    verbs: [get, patch]
---
{{ include "ballast.binding" (dict "root" . "clusterScoped" true "account" $account) }}
---
# Bound to nobody. Bind it to whoever may read GET /api/v1/cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-report-reader" "clusterScoped" true) | nindent 2 }}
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
  {{- include "ballast.metadata" (dict "root" . "suffix" "-enforce" "clusterScoped" true) | nindent 2 }}
{{- if eq (include "ballast.mode" .) "Enforce" }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch, delete]
{{- else }}
rules: []
{{- end }}
---
{{ include "ballast.binding" (dict "root" . "suffix" "-enforce" "clusterScoped" true "account" $account) }}
---
# Empty in the same way where no pod may be moved. Undoing one needs only the role above.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-rebalance" "clusterScoped" true) | nindent 2 }}
{{- if include "ballast.mayMove" . }}
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ $name }}-undo]
    verbs: [patch]
{{- else }}
rules: []
{{- end }}
---
{{ include "ballast.binding" (dict "root" . "suffix" "-rebalance" "clusterScoped" true "account" $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ballast.metadata" (dict "root" .) | nindent 2 }}
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-callers{{ if $ownCertificates }}, {{ $name }}-tls{{ end }}]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      - {{ quote $name }}
      {{- if eq .Values.culler.runAs "Sidecar" }}
      - {{ $name }}-culler
      {{- end }}
    verbs: [get, update]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, delete]
---
{{ include "ballast.binding" (dict "root" . "account" $account) }}
---
# The rights to run placeholders and reserves. It too is empty outside Enforce mode.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-enforce") | nindent 2 }}
{{- if eq (include "ballast.mode" .) "Enforce" }}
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
{{- else }}
rules: []
{{- end }}
---
{{ include "ballast.binding" (dict "root" . "suffix" "-enforce" "account" $account) }}
