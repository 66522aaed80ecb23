# List this folder under `transformers` in a kustomization that sets `namespace`. Kustomize does not
# itself move a namespace that is only part of a value.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - replacements.yaml
