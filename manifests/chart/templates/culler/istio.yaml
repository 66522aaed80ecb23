{{- if .Values.culler.istio.enabled }}
{{- $own := dict "root" . "suffix" "-culler" }}
# A profile's own policy lets only Kubeflow's controller in, and only to /api/kernels. The profile
# controller reverts edits to it, so this is a second policy, in the root namespace to cover all.
#
# Istio denies whatever no ALLOW policy matches, once one applies to a workload. This one applies
# to every workload, so it suits only a mesh that denies by default already, as Kubeflow's does.
# On any other, put it in each namespace that holds notebooks instead.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-culler" "namespace" .Values.culler.istio.rootNamespace) | nindent 2 }}
spec:
  action: ALLOW
  rules:
    - from:
        - source:
            principals: [cluster.local/ns/{{ include "ballast.namespace" . }}/sa/{{ include "ballast.fullname" . }}-culler]
      to:
        - operation:
            methods: [GET]
            paths:
              - "*/api/status"
              - "*/api/kernels"
              - "*/api/terminals"
              - "*/healthz"
              # Where Open Data Hub's shim redirects.
              - "*/api/kernels/"
              - "*/healthz/"
---
# Kubeflow's default Sidecar hides users' namespaces from every proxy. Probes would then leave
# without mutual TLS, carry no identity, and be refused whatever the AuthorizationPolicy says.
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
spec:
  workloadSelector:
    labels:
      {{- include "ballast.selector" $own | nindent 6 }}
  egress:
    - hosts: ["*/*"]
{{- end }}
