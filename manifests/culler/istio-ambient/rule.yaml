# Generated from manifests/chart by `python -m tests.shipping.generate`.
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: '--istio-rule={"from":[{"source":{"principals":["cluster.local/ns/ballast-culler/sa/ballast-culler"]}}],"to":[{"operation":{"ports":["8888"]}}]}'
