{{/* A pod template's metadata. Takes root, and optionally suffix, labels and annotations. */}}
{{- define "ballast.podMetadata" -}}
{{- $values := .root.Values -}}
labels:
  {{- merge (include "ballast.selector" . | fromYaml) (.labels | default dict) $values.podLabels $values.commonLabels | toYaml | nindent 2 }}
{{- with merge (dict) $values.podAnnotations (.annotations | default dict) $values.commonAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What every pod needs to be admitted, placed and pulled. Takes root, and optionally user. */}}
{{- define "ballast.podBasics" -}}
{{- $values := .root.Values -}}
# The Service is named `ballast`, so its link variables would be read as BALLAST_* flags.
enableServiceLinks: false
securityContext:
  {{- merge (deepCopy $values.podSecurityContext) (.user | default dict) | toYaml | nindent 2 }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $values $field }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* The same for a Deployment's pods, with what keeps them available. Takes suffix too. */}}
{{- define "ballast.podSpec" -}}
{{- $own := dict "labelSelector" (dict "matchLabels" (include "ballast.selector" . | fromYaml)) -}}
{{ include "ballast.podBasics" . }}
priorityClassName: {{ .root.Values.priorityClassName | default (include "ballast.fullname" .root) | quote }}
{{- with .root.Values.topologySpreadConstraints }}
topologySpreadConstraints:
  {{- range . }}
  - {{ hasKey . "labelSelector" | ternary . (merge (dict) . $own) | toYaml | nindent 4 | trim }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The fields of a container that runs Ballast's image. */}}
{{- define "ballast.container" -}}
image: {{ include "ballast.image" (dict "image" .Values.image "tag" .Chart.AppVersion) }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
{{- end }}

{{/* Takes root and suffix. */}}
{{- define "ballast.podDisruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "ballast.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .root.Values.podDisruptionBudget.maxUnavailable }}
  # A broken Ballast must never hold up a node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "ballast.selector" . | nindent 6 }}
{{- end }}
