# For Kubeflow's mesh, in Istio's ambient mode.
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
          istio.io/dataplane-mode: ambient
