{{- /* Templates, since Helm never upgrades a crds/ folder. Deleting one would delete its policies. */ -}}
{{- if .Values.crds.enabled }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
---
apiVersion: {{ $crd.apiVersion }}
kind: {{ $crd.kind }}
metadata:
  {{- include "ballast.metadata" (dict "root" $ "name" $crd.metadata.name "clusterScoped" true "annotations" $keep) | nindent 2 }}
spec:
  {{- toYaml $crd.spec | nindent 2 }}
{{- end }}
{{- end }}
