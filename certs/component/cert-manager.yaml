# Generated from manifests/chart by `python -m tests.shipping.generate`.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: "ballast-ca"
  namespace: "ballast-system"
spec:
  isCA: true
  commonName: ballast-ca
  secretName: ballast-ca
  duration: 87600h
  # cert-manager has no overlap between CAs. With the key kept, both generations verify a leaf.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: ballast-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: "ballast"
  namespace: "ballast-system"
spec:
  secretName: ballast-tls
  duration: 2160h
  dnsNames:
    - ballast.ballast-system.svc
    - ballast.ballast-system.svc.cluster.local
  # Replicas show this certificate to each other when clientCA is set.
  usages: [digital signature, server auth, client auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    kind: Issuer
    name: ballast-ca
---
# A long-lived CA signs short-lived leaves, so renewing a leaf never changes what callers trust.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: "ballast-self-signed"
  namespace: "ballast-system"
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: "ballast-ca"
  namespace: "ballast-system"
spec:
  ca: {secretName: ballast-ca}
