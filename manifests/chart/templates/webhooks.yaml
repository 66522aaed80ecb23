{{- $name := include "ballast.fullname" . }}
{{- $namespace := include "ballast.namespace" . }}
{{- $annotations := deepCopy .Values.webhook.annotations }}
{{- if .Values.certManager.enabled }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" $namespace $name) }}
{{- end }}
{{- $metadata := include "ballast.metadata" (dict "root" . "clusterScoped" true "annotations" $annotations) }}
{{- /* No caBundle here: Ballast or cert-manager writes it, and an upgrade leaves it alone. */}}
# Ballast refuses calls to the plain paths below. It adds a copy of each entry whose path ends in its
# token, and keeps that copy equal to the entry: docs/security.md. The copy also gets the match condition
# by which pods that Ballast could not steer skip the call: docs/serve.md.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- $metadata | nindent 2 }}
webhooks:
  - name: spread.kubeballast.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $namespace }}, name: {{ quote $name }}, path: /mutate, port: 443}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
    namespaceSelector:
      {{- include "ballast.namespaceSelector" . | nindent 6 }}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    # A later webhook may add a sidecar, and so make the pod too large for its domain.
    reinvocationPolicy: IfNeeded
  {{- range $index, $labels := .Values.webhook.kubeSystemPods }}
  - name: kube-system-{{ $index }}.spread.kubeballast.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $namespace }}, name: {{ quote $name }}, path: /mutate, port: 443}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: kube-system}
    objectSelector:
      {{- include "ballast.kubeSystemSelector" (dict "root" $ "labels" $labels) | nindent 6 }}
    # A node needs its static pods and its DaemonSets before it can run Ballast.
    matchConditions:
      - name: the-pod-has-no-node
        expression: "!has(object.spec.nodeName)"
      - name: no-daemonset-owns-the-pod
        expression: '!has(object.metadata.ownerReferences) || object.metadata.ownerReferences.all(o, o.kind != "DaemonSet")'
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- $metadata | nindent 2 }}
webhooks:
  {{- if include "ballast.holdsEvictions" . }}
  - name: eviction.kubeballast.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $namespace }}, name: {{ quote $name }}, path: /validate-eviction, port: 443}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/eviction]
        scope: Namespaced
    namespaceSelector:
      {{- include "ballast.namespaceSelector" . | nindent 6 }}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
  {{- end }}
  - name: binding.kubeballast.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $namespace }}, name: {{ quote $name }}, path: /validate-binding, port: 443}
    {{- if .Values.webhook.bindingGuard }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/binding]
        scope: Namespaced
    {{- end }}
    namespaceSelector:
      matchExpressions:
        - {{ include "ballast.exclusion" . | nindent 10 | trim }}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
