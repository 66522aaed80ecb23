{{/*
Binds a role to a ServiceAccount of Ballast's namespace. Takes account, and the arguments of
ballast.metadata. The role has the binding's own name and scope, unless `role` names another.
*/}}
{{- define "ballast.binding" -}}
{{- $kind := .clusterScoped | default false | ternary "ClusterRole" "Role" -}}
{{- $metadata := include "ballast.metadata" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .role | default (fromYaml $metadata).name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | quote }}
    namespace: {{ include "ballast.namespace" .root | quote }}
{{- end }}
