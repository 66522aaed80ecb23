# For Istio's ambient mode. Read the note in authorization-policy.yaml first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - authorization-policy.yaml
patches:
  - patch: |-
      apiVersion: v1
      kind: Namespace
      metadata:
        name: ballast-culler
        labels:
          istio.io/dataplane-mode: ambient
