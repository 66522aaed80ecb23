{{/* YAML reads a bare Off as false. */}}
{{- define "ballast.mode" -}}
{{ .Values.mode | default "Off" }}
{{- end }}

{{/* Not empty if evictions may be held. */}}
{{- define "ballast.holdsEvictions" -}}
{{- if and (eq (include "ballast.mode" .) "Enforce") .Values.surgeEvictions }}true{{ end }}
{{- end }}

{{/* Not empty if pods may be moved. Audit too moves the pods that Ballast let past a constraint. */}}
{{- define "ballast.mayMove" -}}
{{- if and (eq (include "ballast.mode" .) "Enforce") (or .Values.surgeEvictions (ne (.Values.rebalance.mode | default "Off") "Off")) }}true{{ end }}
{{- end }}

{{/* Not empty if the culler may write to notebooks. */}}
{{- define "ballast.culler.acts" -}}
{{- $dryRun := .Values.culler.dryRun -}}
{{- if kindIs "bool" $dryRun | ternary (not $dryRun) (eq (include "ballast.mode" .) "Enforce") }}true{{ end }}
{{- end }}

{{/* Takes an image's values, and the tag to use if they have none. */}}
{{- define "ballast.image" -}}
{{- $name := list .image.registry .image.repository | compact | join "/" -}}
{{- $tag := kindIs "string" .image.tag | ternary .image.tag (toJson .image.tag) -}}
{{- $tagged := printf "%s:%s" $name ($tag | default .tag) -}}
{{ list $tagged .image.digest | compact | join "@" | quote }}
{{- end }}

{{/* Ballast's own replacement pods, and the control plane's, never wait for Ballast. */}}
{{- define "ballast.exclusion" -}}
key: kubernetes.io/metadata.name
operator: NotIn
values: {{ concat (list (include "ballast.namespace" .) "kube-system") .Values.webhook.excludedNamespaces | uniq | toJson }}
{{- end }}

{{/* The namespaces whose pods are pinned. */}}
{{- define "ballast.namespaceSelector" -}}
{{- $given := .Values.webhook.namespaceSelector -}}
{{- $expressions := prepend ($given.matchExpressions | default list) (include "ballast.exclusion" . | fromYaml) -}}
{{ merge (dict "matchExpressions" $expressions) $given | toYaml }}
{{- end }}

{{/* One workload's pods in kube-system. Takes root and labels. Ballast itself may run there too. */}}
{{- define "ballast.kubeSystemSelector" -}}
{{- $name := include "ballast.name" .root -}}
{{- $own := list $name (print $name "-culler") (print $name "-release") (print $name "-scheduler") -}}
matchLabels: {{ toJson .labels }}
matchExpressions:
  - {key: app.kubernetes.io/name, operator: NotIn, values: {{ toJson $own }}}
{{- end }}

{{/* Takes a label selector as YAML, and gives it as `kubectl --selector` takes it. */}}
{{- define "ballast.selectorFlag" -}}
{{- $selector := fromYaml . -}}
{{- $terms := list -}}
{{- range $key, $value := $selector.matchLabels -}}
  {{- $terms = append $terms (printf "%s=%s" $key $value) -}}
{{- end -}}
{{- range $selector.matchExpressions -}}
  {{- if eq .operator "Exists" -}}
    {{- $terms = append $terms .key -}}
  {{- else if eq .operator "DoesNotExist" -}}
    {{- $terms = append $terms (print "!" .key) -}}
  {{- else -}}
    {{- $terms = append $terms (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) -}}
  {{- end -}}
{{- end -}}
{{ join "," $terms }}
{{- end }}
