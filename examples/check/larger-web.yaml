# The shop's web server, with 4100m of CPU where it had 500m. Its rollout finishes.
# But a node then holds only one of its pods, so four nodes cannot hold all six.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 6
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example.com/pool: shop}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: app
          image: pause:1
          resources:
            requests: {cpu: 4100m, memory: 64Mi}
