{{/* The culler's container, as a sidecar or in its own Deployment. */}}
{{- define "ballast.culler.container" -}}
{{- $name := include "ballast.fullname" . -}}
{{- $culler := .Values.culler -}}
{{ include "ballast.container" . }}
args:
  - cull
  - --ops-listen=:{{ $culler.opsPort }}
  - --leader-elect
  - --kubeflow
  - --namespace=$(POD_NAMESPACE)
  {{- if ne $name "ballast" }}
  - --name={{ $name }}
  {{- end }}
  {{- with $culler.jupyterhub.url }}
  - {{ print "--jupyterhub-url=" . | quote }}
  {{- end }}
  {{- if $culler.istio.enabled }}
  - {{ include "ballast.culler.istioRule" . | fromYaml | toJson | print "--istio-rule=" | squote }}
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
  {{- /* Optional, since a missing Secret must not keep the webhook's pod from starting. */}}
  {{- range $variable, $secret := dict "JUPYTERHUB_API_TOKEN" $culler.jupyterhub.tokenSecret "NOTIFY_WEBHOOK_URL" $culler.notifyWebhook.urlSecret }}
  {{- if $secret.name }}
  - name: {{ $variable }}
    valueFrom:
      secretKeyRef: {name: {{ quote $secret.name }}, key: {{ quote $secret.key }}, optional: true}
  {{- end }}
  {{- end }}
  {{- if $culler.caConfigMapName }}
  {{- range list "JUPYTERHUB_CA_FILE" "PROMETHEUS_CA_FILE" }}
  {{- if not (hasKey $culler.settings .) }}
  - {name: {{ . }}, value: /etc/ballast/culler-ca/ca.crt}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- with $culler.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
envFrom:
  # The last wins. The first is the one that `ballast capacity -o policies` offers.
  - configMapRef: {name: ballast-culler-defaults, optional: true}
  - configMapRef: {name: {{ $name }}-culler, optional: true}
ports:
  - {name: culler-ops, containerPort: {{ $culler.opsPort }}}
resources:
  {{- toYaml $culler.resources | nindent 2 }}
{{- if $culler.caConfigMapName }}
volumeMounts:
  - {name: culler-ca, mountPath: /etc/ballast/culler-ca, readOnly: true}
{{- end }}
{{- end }}

{{- define "ballast.culler.caVolume" -}}
- name: culler-ca
  configMap: {name: {{ quote .Values.culler.caConfigMapName }}, optional: true}
{{- end }}
