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
        {{- if .Values.culler.istio.ambient }}
        # Without a waypoint, ambient mode drops a rule that names a method or a path.
        - operation:
            ports: ["8888"]
        {{- else }}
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
              # Just before a stop: the server's version, and each kernel's own word that it is idle.
              - "*/api"
              - "*/channels"
        {{- end }}
{{- if not .Values.culler.istio.ambient }}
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
{{- end }}
