{{- $scheduler := .Values.scheduler }}
{{- if $scheduler.enabled }}
{{- $name := include "ballast.fullname" . }}
{{- $own := dict "root" . "suffix" "-scheduler" }}
{{- $config := include "ballast.scheduler.config" . }}
{{- /* The image runs as root unless it is given a user. OpenShift gives one, and refuses any other. */}}
{{- $user := .Capabilities.APIVersions.Has "security.openshift.io/v1" | ternary (dict) (dict "runAsUser" 65532 "runAsGroup" 65532) }}
{{- /* Without a provider's suffix, as in v1.31.4-eks-2d5f260. */}}
{{- $clusterVersion := regexFind "^v[0-9.]+" .Capabilities.KubeVersion.Version }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
data:
  config.yaml: |
    {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
spec:
  replicas: {{ $scheduler.replicaCount }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "ballast.selector" $own | nindent 6 }}
  template:
    metadata:
      {{- include "ballast.podMetadata" (dict "root" . "suffix" "-scheduler" "annotations" (dict "checksum/config" (sha256sum $config))) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}-scheduler
      {{- include "ballast.podSpec" (dict "root" . "suffix" "-scheduler" "user" $user) | nindent 6 }}
      containers:
        - name: kube-scheduler
          image: {{ include "ballast.image" (dict "image" $scheduler.image "tag" $clusterVersion) }}
          imagePullPolicy: {{ $scheduler.image.pullPolicy }}
          command:
            - kube-scheduler
            - --config=/etc/ballast/config/config.yaml
            # The look-up needs a RoleBinding in kube-system, which GKE Autopilot refuses.
            - --authentication-skip-lookup
            # A kustomization's `namespace` does not reach into config.yaml.
            - --leader-elect-resource-namespace=$(POD_NAMESPACE)
            {{- range $scheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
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
            {{- toYaml $scheduler.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/ballast/config, readOnly: true}
            - {name: ca, mountPath: /etc/ballast/ca, readOnly: true}
            - {name: client, mountPath: /etc/ballast/client, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}-scheduler}
        # The CA and none of the keys. On a first install the pod waits until the Secret is made.
        - name: ca
          secret:
            secretName: {{ $name }}-tls
            items:
              - {key: ca.crt, path: ca.crt}
        - name: client
          {{- if .Values.clientCA.configMapName }}
          secret: {secretName: {{ quote $scheduler.clientCertSecretName }}}
          {{- else }}
          secret:
            secretName: {{ $name }}-callers
            items:
              - {key: scheduler.crt, path: tls.crt}
              - {key: scheduler.key, path: tls.key}
          {{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
{{ include "ballast.podDisruptionBudget" $own }}
{{- end }}
{{- end }}
