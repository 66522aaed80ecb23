{{- /* Kubernetes adds these rules to its built-in roles. No team may write a policy's status. */ -}}
{{- $prefix := "rbac.authorization.k8s.io/aggregate-to-" }}
{{- $readers := dict (print $prefix "view") "true" }}
{{- $writers := dict (print $prefix "edit") "true" (print $prefix "admin") "true" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-view" "clusterScoped" true "labels" $readers) | nindent 2 }}
rules:
  - apiGroups: [kubeballast.io]
    resources: [namespacedspreadpolicies]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-edit" "clusterScoped" true "labels" $writers) | nindent 2 }}
rules:
  - apiGroups: [kubeballast.io]
    resources: [namespacedspreadpolicies]
    verbs: [create, update, patch, delete, deletecollection]
