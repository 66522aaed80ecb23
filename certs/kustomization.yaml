# Ballast with certificates from cert-manager, in place of its own: kubectl apply -k certs/
#
# `ballast certs` also writes local certificates into this folder, where git ignores them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../manifests
components:
  - component
