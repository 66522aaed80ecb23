# Only the pods of namespaces labelled kubeballast.io/enabled=true are pinned or annotated.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  # The binding guard is left as it is: headroom is exact only if it sees every binding.
  - target: {kind: MutatingWebhookConfiguration, name: ballast}
    patch: |-
      - op: add
        path: /webhooks/0/namespaceSelector/matchLabels
        value: {kubeballast.io/enabled: "true"}
  - target: {kind: Deployment, name: ballast}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --namespaces=kubeballast.io/enabled=true,kubernetes.io/metadata.name!=kube-system
