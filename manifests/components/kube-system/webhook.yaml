# Generated from manifests/chart by `python -m tests.shipping.generate`.
- op: add
  path: /webhooks/-
  value:
    name: kube-system-0.spread.kubeballast.io
    admissionReviewVersions:
    - v1
    clientConfig:
      service:
        namespace: ballast-system
        name: ballast
        path: /mutate
        port: 443
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
      scope: Namespaced
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: kube-system
    objectSelector:
      matchLabels:
        kubeballast.io/enabled: 'true'
      matchExpressions:
      - key: app.kubernetes.io/name
        operator: NotIn
        values:
        - ballast
        - ballast-culler
        - ballast-release
        - ballast-scheduler
    matchConditions:
    - name: the-pod-has-no-node
      expression: '!has(object.spec.nodeName)'
    - name: no-daemonset-owns-the-pod
      expression: '!has(object.metadata.ownerReferences) || object.metadata.ownerReferences.all(o, o.kind != "DaemonSet")'
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
