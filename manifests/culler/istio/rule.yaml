# Generated from manifests/chart by `python -m tests.shipping.generate`.
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: '--istio-rule={"from":[{"source":{"principals":["cluster.local/ns/ballast-culler/sa/ballast-culler"]}}],"to":[{"operation":{"methods":["GET"],"paths":["*/api/status","*/api/kernels","*/api/terminals","*/api/metrics/v1","*/healthz","*/api/kernels/","*/healthz/","*/api","*/channels"]}}]}'
