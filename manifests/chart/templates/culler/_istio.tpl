{{/* What the culler's AuthorizationPolicy allows in each profile's namespace. */}}
{{- define "ballast.culler.istioRule" -}}
from:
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
        - "*/api/metrics/v1"
        - "*/healthz"
        # Where Open Data Hub's shim redirects.
        - "*/api/kernels/"
        - "*/healthz/"
        # Just before a stop: the server's version, and each kernel's own word that it is idle.
        - "*/api"
        - "*/channels"
  {{- end }}
{{- end }}
