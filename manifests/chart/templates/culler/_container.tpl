{{/* The culler's container, as a sidecar or in its own Deployment. */}}
{{- define "ballast.culler.container" -}}
{{- $name := include "ballast.fullname" . -}}
{{- $culler := .Values.culler -}}
{{ include "ballast.container" . }}
args:
  - cull
  - --ops-listen=:{{ $culler.opsPort }}
  - --leader-elect
  - --namespace=$(POD_NAMESPACE)
  {{- if ne $name "ballast" }}
  - --name={{ $name }}
  {{- end }}
  {{- if not (include "ballast.culler.acts" .) }}
  - --dry-run
  {{- end }}
  {{- range $culler.extraArgs }}
  - {{ quote . }}
  {{- end }}
env:
  - name: POD_NAMESPACE
    valueFrom:
      fieldRef: {fieldPath: metadata.namespace}
  {{- range $variable, $value := $culler.settings }}
  {{- /* toJson, since a large number would otherwise be printed with an exponent. */}}
  - {name: {{ $variable }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
  {{- end }}
  {{- with $culler.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
envFrom:
  - configMapRef: {name: {{ $name }}-culler, optional: true}
ports:
  - {name: culler-ops, containerPort: {{ $culler.opsPort }}}
resources:
  {{- toYaml $culler.resources | nindent 2 }}
{{- end }}
