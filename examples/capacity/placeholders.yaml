# Keeps a fifth of each node's CPU and 2Gi of its memory free, under any scheduler.
apiVersion: kubeballast.io/v1alpha1
kind: CapacityPolicy
metadata:
  name: burst-room
spec:
  enforcement: Placeholders
  headroom: {cpu: 20%, memory: 2Gi}
