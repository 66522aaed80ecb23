{{- $dashboard := .Values.grafanaDashboard }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-dashboard" "namespace" $dashboard.namespace "labels" $dashboard.labels "annotations" $dashboard.annotations) | nindent 2 }}
data:
  ballast.json: |
    {{- .Files.Get "files/grafana.json" | trim | nindent 4 }}
{{- end }}
