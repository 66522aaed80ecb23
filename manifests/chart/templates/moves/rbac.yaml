{{- $own := dict "root" . "suffix" "-undo" "clusterScoped" true "account" (include "ballast.serviceAccountName" .) -}}
# While a move is in progress, Ballast keeps its right to patch pods here, so that it can still undo
# the move if it is taken out of Enforce mode. No rules are given, so that an upgrade leaves them be.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
---
{{ include "ballast.binding" $own }}
