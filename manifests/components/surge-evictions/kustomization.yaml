# Adds drains with no gap to any overlay in Enforce mode, when listed under `components`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ValidatingWebhookConfiguration, name: ballast}
    path: webhook.yaml
  - target: {kind: Deployment, name: ballast}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --surge-evictions
