# Each replica takes two large GPUs through DRA. `ballast fit` says how many would run.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-large-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.example.com
            count: 2
            selectors:
              - cel:
                  expression: device.capacity["gpu.example.com"].memory.isGreaterThan(quantity("40Gi"))
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainer
spec:
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
    spec:
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: two-large-gpus}
      containers:
        - name: trainer
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: "1", memory: 1Gi}
            claims: [{name: gpus}]
