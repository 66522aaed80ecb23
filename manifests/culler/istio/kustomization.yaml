# For Kubeflow's mesh, with sidecars.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - mesh.yaml
patches:
  - path: rule.yaml
    target: {kind: Deployment, name: ballast-culler}
  - patch: |-
      apiVersion: v1
      kind: Namespace
      metadata:
        name: ballast-culler
        labels:
          istio-injection: enabled
