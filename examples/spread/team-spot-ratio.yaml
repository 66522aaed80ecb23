# A team's own ratio for one workload. Apply it in that workload's namespace.
apiVersion: kubeballast.io/v1alpha1
kind: NamespacedSpreadPolicy
metadata:
  name: web-spot-ratio
spec:
  podSelector: {matchLabels: {app: web}}
  topologyKey: karpenter.sh/capacity-type
  domains:
    - {name: spot, weight: 7}
    - {name: on-demand, weight: 3, min: 2}
  fallbackAfter: 2m
