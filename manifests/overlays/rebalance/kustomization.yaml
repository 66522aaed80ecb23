# Ballast moves running pods back into balance, and has the right to evict them.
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
  - target: {kind: ClusterRole, name: ballast-rebalance}
    patch: |-
      - op: replace
        path: /rules
        value:
          - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
          - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [ballast-undo], verbs: [patch]}
