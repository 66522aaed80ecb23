# Ballast moves the running pods of any skewed workload back into balance.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - target: {kind: Deployment, name: ballast}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --rebalance=Enforce
