# Generated from manifests/chart by `python -m tests.shipping.generate`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "ballast"
  namespace: "ballast-system"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: "ballast"
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: https}
    # A kubelet's probes always reach the pods of its own node.
    - ports:
        - {port: ops}
        - {port: culler-ops}
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
        - namespaceSelector:
            matchLabels:
              kubeballast.io/metrics: enabled
