# Generated from manifests/chart by `python -m tests.shipping.generate`.
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --kube-system-pods=kubeballast.io/enabled=true,app.kubernetes.io/name notin (ballast,ballast-culler,ballast-release,ballast-scheduler)
