# Generated from manifests/chart by `python -m tests.shipping.generate`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "ballast-culler"
  namespace: "ballast-culler"
spec:
  # A culler that is down only stops notebooks later. The Lease covers the overlap of a rollout.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: "ballast-culler"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ballast-culler
      annotations:
        prometheus.io/port: "8081"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: ballast-culler
      # The Service is named `ballast`, so its link variables would be read as BALLAST_* flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: culler
          image: "kube-ballast:0.1.0"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          args:
            - cull
            - --ops-listen=:8081
            - --leader-elect
            - --kubeflow
            - --namespace=$(POD_NAMESPACE)
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          envFrom:
            # The last wins. The first is the one that `ballast capacity -o policies` offers.
            - configMapRef: {name: ballast-culler-defaults, optional: true}
            - configMapRef: {name: ballast-culler, optional: true}
          ports:
            - {name: culler-ops, containerPort: 8081}
          resources:
            limits:
              cpu: "1"
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          livenessProbe:
            httpGet: {path: /healthz, port: culler-ops}
            initialDelaySeconds: 30
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: culler-ops}
            timeoutSeconds: 5
