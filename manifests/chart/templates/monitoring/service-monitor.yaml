{{- if .Values.serviceMonitor.enabled }}
{{- $labels := dict "app.kubernetes.io/component" "metrics" }}
{{- /* The ports of each Deployment, by the suffix of its name. */}}
{{- $deployments := get (dict
  "Sidecar" (dict "" (list "ops" "culler-ops"))
  "Deployment" (dict "" (list "ops") "-culler" (list "culler-ops"))
  "None" (dict "" (list "ops"))
) .Values.culler.runAs }}
{{- $numbers := dict "ops" .Values.opsPort "culler-ops" .Values.culler.opsPort }}
{{- range $suffix, $ports := $deployments }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "ballast.metadata" (dict "root" $ "suffix" (print $suffix "-metrics") "labels" $labels) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "ballast.selector" (dict "root" $ "suffix" $suffix) | nindent 4 }}
  ports:
    {{- range $ports }}
    - {name: {{ . }}, port: {{ get $numbers . }}, targetPort: {{ . }}}
    {{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "ballast.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "ballast.selector" (dict "root" .) | nindent 6 }}
      {{- toYaml $labels | nindent 6 }}
  endpoints:
    {{- range $ports := $deployments }}
    {{- range $ports }}
    {{- /* honorLabels keeps a notebook's `namespace` from being replaced with Ballast's. */}}
    - {{ mergeOverwrite (dict "honorLabels" true) $.Values.serviceMonitor.endpointConfig (dict "port" .) | toYaml | nindent 6 | trim }}
    {{- end }}
    {{- end }}
{{- end }}
