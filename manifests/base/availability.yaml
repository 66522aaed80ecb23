# Generated from manifests/chart by `python -m tests.shipping.generate`.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "ballast"
description: Above ordinary workloads and below the system classes. It evicts nobody to start.
value: 1000000
preemptionPolicy: Never
---
# It owns the placeholders' DaemonSets, so they go when it does.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "ballast-placeholder"
description: For the idle pods that hold headroom. They evict nobody.
value: 1000000000
preemptionPolicy: Never
---
# It owns the pods of every reserve, so they go when it does.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "ballast-reserve"
description: For the idle pods that hold a reserve. They give way to other pods.
value: -10
preemptionPolicy: Never
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "ballast"
  namespace: "ballast-system"
spec:
  maxUnavailable: 1
  # A broken Ballast must never hold up a node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "ballast"
