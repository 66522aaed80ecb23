# Generated from manifests/chart by `python -m tests.shipping.generate`.
# Ballast refuses calls to the plain paths below. It adds a copy of each entry whose path ends in its
# token, and keeps that copy equal to the entry: docs/security.md. The copy also gets the match condition
# by which pods that Ballast could not steer skip the call: docs/serve.md.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: "ballast"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: spread.kubeballast.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: "ballast-system", name: "ballast", path: /mutate, port: 443}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - ballast-system
        - kube-system
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    # A later webhook may add a sidecar, and so make the pod too large for its domain.
    reinvocationPolicy: IfNeeded
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: "ballast"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: binding.kubeballast.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: "ballast-system", name: "ballast", path: /validate-binding, port: 443}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/binding]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["ballast-system","kube-system"]
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
