{{- if .Values.certManager.enabled }}
{{- $name := include "ballast.fullname" . }}
{{- if not .Values.certManager.issuerRef }}
# A long-lived CA signs short-lived leaves, so renewing a leaf never changes what callers trust.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  # cert-manager has no overlap between CAs. With the key kept, both generations verify a leaf.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "ballast.metadata" (dict "root" .) | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  duration: 2160h
  dnsNames:
    - {{ include "ballast.host" . }}
    - {{ include "ballast.host" . }}.cluster.local
  # Replicas show this certificate to each other when clientCA is set.
  usages: [digital signature, server auth, client auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- .Values.certManager.issuerRef | default (dict "kind" "Issuer" "name" (print $name "-ca")) | toYaml | nindent 4 }}
{{- end }}
