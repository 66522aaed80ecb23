# Generated from manifests/chart by `python -m tests.shipping.generate`.
# Kubeflow's default Sidecar hides users' namespaces from every proxy. Probes would then leave
# without mutual TLS, carry no identity, and be refused whatever the AuthorizationPolicy says.
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata:
  name: "ballast-culler"
  namespace: "ballast-culler"
spec:
  workloadSelector:
    labels:
      app.kubernetes.io/name: "ballast-culler"
  egress:
    - hosts: ["*/*"]
