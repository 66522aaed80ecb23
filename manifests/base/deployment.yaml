# Generated from manifests/chart by `python -m tests.shipping.generate`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "ballast"
  namespace: "ballast-system"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: "ballast"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ballast
      annotations:
        kubectl.kubernetes.io/default-container: webhook
    spec:
      serviceAccountName: "ballast"
      # The Service is named `ballast`, so its link variables would be read as BALLAST_* flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: "ballast"
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: ballast
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          nodeTaintsPolicy: Honor
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: ballast
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      terminationGracePeriodSeconds: 30
      containers:
        - name: webhook
          image: "kube-ballast:0.1.0"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          args:
            - serve
            - --listen=:8443
            - --ops-listen=:8080
            - --leader-elect
            - --namespace=$(POD_NAMESPACE)
            - --advertise=$(POD_IP):8443
            # Long enough for every proxy to drop this pod before it stops accepting.
            - --drain=5s
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: https, containerPort: 8443}
            - {name: ops, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: ops}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            limits:
              cpu: "2"
              memory: 1Gi
            requests:
              cpu: 250m
              memory: 256Mi
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
        - name: culler
          # A container that is down makes its pod unready, which would take the webhook out of its
          # Service. So the culler is restarted inside the container, and has no probes.
          command: [ballast, supervise]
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
      volumes:
        # The serving key passes through here as it is loaded, and so never touches a disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
