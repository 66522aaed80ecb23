# Generated from manifests/chart by `python -m tests.shipping.generate`.
# A profile's own policy lets only Kubeflow's controller in, and only to /api/kernels. The profile
# controller reverts edits to it, so this is a second policy, in the root namespace to cover all.
#
# Istio denies whatever no ALLOW policy matches, once one applies to a workload. This one applies
# to every workload, so it suits only a mesh that denies by default already, as Kubeflow's does.
# On any other, put it in each namespace that holds notebooks instead.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: "ballast-culler"
  namespace: "istio-system"
spec:
  action: ALLOW
  rules:
    - from:
        - source:
            principals: [cluster.local/ns/ballast-culler/sa/ballast-culler]
      to:
        # Without a waypoint, ambient mode drops a rule that names a method or a path.
        - operation:
            ports: ["8888"]
