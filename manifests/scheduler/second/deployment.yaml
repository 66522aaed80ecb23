# Generated from manifests/chart by `python -m tests.shipping.generate`.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "ballast-scheduler"
  namespace: "ballast-system"
spec:
  maxUnavailable: 1
  # A broken Ballast must never hold up a node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "ballast-scheduler"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "ballast-scheduler"
  namespace: "ballast-system"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: "ballast-scheduler"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ballast-scheduler
    spec:
      serviceAccountName: ballast-scheduler
      # The Service is named `ballast`, so its link variables would be read as BALLAST_* flags.
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: "ballast"
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: ballast-scheduler
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          nodeTaintsPolicy: Honor
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: ballast-scheduler
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: kube-scheduler
          image: "registry.k8s.io/kube-scheduler:v1.34.3"
          command:
            - kube-scheduler
            - --config=/etc/ballast/config/config.yaml
            # The look-up needs a RoleBinding in kube-system, which GKE Autopilot refuses.
            - --authentication-skip-lookup
            # A kustomization's `namespace` does not reach into config.yaml.
            - --leader-elect-resource-namespace=$(POD_NAMESPACE)
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: https, containerPort: 10259}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            initialDelaySeconds: 15
            timeoutSeconds: 5
          # kube-scheduler has no /readyz before 1.31.
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/ballast/config, readOnly: true}
            - {name: ca, mountPath: /etc/ballast/ca, readOnly: true}
            - {name: client, mountPath: /etc/ballast/client, readOnly: true}
      volumes:
        - name: config
          configMap: {name: ballast-scheduler}
        # The CA and none of the keys. On a first install the pod waits until the Secret is made.
        - name: ca
          secret:
            secretName: ballast-tls
            items:
              - {key: ca.crt, path: ca.crt}
        - name: client
          secret:
            secretName: ballast-callers
            items:
              - {key: scheduler.crt, path: tls.crt}
              - {key: scheduler.key, path: tls.key}
