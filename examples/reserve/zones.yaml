# Keep room for every pod to be replaced after the loss of any one zone.
apiVersion: kubeballast.io/v1alpha1
kind: ReservePolicy
metadata:
  name: zones
spec:
  topologyKey: topology.kubernetes.io/zone
