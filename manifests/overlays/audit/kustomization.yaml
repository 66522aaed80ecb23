# Ballast decides and reports, but pins, deletes, refuses and stops nothing, and has no right to.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - target: {kind: Deployment, name: ballast}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --mode=Audit
      - op: add
        path: /spec/template/spec/containers/1/args/-
        value: --dry-run
  - target: {kind: ClusterRole|Role, name: ballast-(enforce|rebalance)}
    patch: |-
      - {op: replace, path: /rules, value: []}
  - target: {kind: ClusterRole, name: ballast-culler}
    patch: |-
      - {op: test, path: /rules/0/resources, value: [notebooks, workspaces]}
      - {op: replace, path: /rules/0/verbs, value: [list, watch]}
