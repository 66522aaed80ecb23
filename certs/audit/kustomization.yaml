# Audit mode, with certificates from cert-manager: kubectl apply -k certs/audit
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../manifests/overlays/audit
components:
  - ../component
