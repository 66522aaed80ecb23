{{- if eq .Values.culler.runAs "Deployment" }}
{{- $own := dict "root" . "suffix" "-culler" }}
{{- $mesh := .Values.culler.istio.ambient | ternary (dict "istio.io/dataplane-mode" "ambient") (dict "sidecar.istio.io/inject" "true") }}
{{- $mesh = .Values.culler.istio.enabled | ternary $mesh (dict) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
spec:
  # A culler that is down only stops notebooks later. The Lease covers the overlap of a rollout.
  replicas: 1
  selector:
    matchLabels:
      {{- include "ballast.selector" $own | nindent 6 }}
  template:
    metadata:
      {{- include "ballast.podMetadata" (dict "root" . "suffix" "-culler" "labels" $mesh) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "ballast.fullname" . }}-culler
      {{- include "ballast.podBasics" $own | nindent 6 }}
      containers:
        - name: culler
          {{- include "ballast.culler.container" . | nindent 10 }}
          livenessProbe:
            httpGet: {path: /healthz, port: culler-ops}
            initialDelaySeconds: 30
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: culler-ops}
            timeoutSeconds: 5
      {{- if .Values.culler.caConfigMapName }}
      volumes:
        {{- include "ballast.culler.caVolume" . | nindent 8 }}
      {{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "ballast.selector" $own | nindent 6 }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.metricsPeers }}
  ingress:
    - from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}
