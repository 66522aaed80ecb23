apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - namespace.yaml
  - rbac.yaml
  - team-roles.yaml
  - deployment.yaml
  - service.yaml
  - availability.yaml
  - network-policy.yaml
  - webhooks.yaml
configurations:
  - references.yaml
labels:
  - pairs:
      app.kubernetes.io/part-of: ballast
