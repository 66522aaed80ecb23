# Generated from manifests/chart by `python -m tests.shipping.generate`.
- op: add
  path: /webhooks/0
  value:
    name: eviction.kubeballast.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: ballast-system, name: ballast, path: /validate-eviction,
        port: 443}
    rules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods/eviction]
      scope: Namespaced
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values: [ballast-system, kube-system]
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
