{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "ballast.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "ballast.selector" (dict "root" .) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: https}
      {{- if or $policy.allowedCIDRs $policy.allowedPeers }}
      from:
        # A follower passes each call on to the leader.
        - podSelector:
            matchLabels:
              {{- include "ballast.selector" (dict "root" .) | nindent 14 }}
        {{- if .Values.scheduler.enabled }}
        - podSelector:
            matchLabels:
              {{- include "ballast.selector" (dict "root" . "suffix" "-scheduler") | nindent 14 }}
        {{- end }}
        {{- range $policy.allowedCIDRs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
        {{- with $policy.allowedPeers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
    {{- with $policy.metricsPeers }}
    # A kubelet's probes always reach the pods of its own node.
    - ports:
        - {port: ops}
        {{- if eq $.Values.culler.runAs "Sidecar" }}
        - {port: culler-ops}
        {{- end }}
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
