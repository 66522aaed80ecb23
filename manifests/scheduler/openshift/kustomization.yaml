# ../second with no user of its own, since OpenShift assigns one and refuses any other.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../second
patches:
  - target: {kind: Deployment, name: ballast-scheduler}
    patch: |
      - {op: remove, path: /spec/template/spec/securityContext/runAsUser}
      - {op: remove, path: /spec/template/spec/securityContext/runAsGroup}
