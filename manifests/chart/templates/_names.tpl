{{/* The value of app.kubernetes.io/name. Not .Chart.Name, which a parent chart's alias changes. */}}
{{- define "ballast.name" -}}
{{ .Values.nameOverride | default "ballast" }}
{{- end }}

{{/* What every object's name starts with. `ballast serve --name` derives the same names from it. */}}
{{- define "ballast.fullname" -}}
{{ .Values.fullnameOverride | default (include "ballast.name" .) }}
{{- end }}

{{- define "ballast.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{/* The name that callers check the certificate against. */}}
{{- define "ballast.host" -}}
{{ include "ballast.fullname" . }}.{{ include "ballast.namespace" . }}.svc
{{- end }}

{{- define "ballast.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (include "ballast.fullname" .) }}
{{- end }}

{{/*
An object's metadata. Takes root, and optionally: suffix, or a whole name; namespace, or
clusterScoped; labels; annotations.
*/}}
{{- define "ballast.metadata" -}}
{{- $root := .root -}}
{{- $standard := dict
  "app.kubernetes.io/name" (include "ballast.name" $root)
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/part-of" "ballast"
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-")
-}}
name: {{ .name | default (print (include "ballast.fullname" $root) (.suffix | default "")) | quote }}
{{- if not .clusterScoped }}
namespace: {{ .namespace | default (include "ballast.namespace" $root) | quote }}
{{- end }}
labels:
  {{- merge (dict) (.labels | default dict) $root.Values.commonLabels $standard | toYaml | nindent 2 }}
{{- with merge (dict) (.annotations | default dict) $root.Values.commonAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/*
The labels that select one Deployment's pods. Takes root and suffix. A selector can never change,
so these stay those of the Kustomize form, and the chart can adopt an install of that.
*/}}
{{- define "ballast.selector" -}}
app.kubernetes.io/name: {{ print (include "ballast.name" .root) (.suffix | default "") | quote }}
{{- end }}
