# Tells Kustomize that the webhooks' exclusion names the Namespace, so that `namespace:` moves both.
nameReference:
  - kind: Namespace
    fieldSpecs:
      - kind: MutatingWebhookConfiguration
        path: webhooks/namespaceSelector/matchExpressions/values
      - kind: ValidatingWebhookConfiguration
        path: webhooks/namespaceSelector/matchExpressions/values
