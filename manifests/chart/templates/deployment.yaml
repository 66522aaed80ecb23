{{- $name := include "ballast.fullname" . -}}
{{- $own := dict "root" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new pod may need the ports that an old one holds.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "ballast.selector" $own | nindent 6 }}
  template:
    metadata:
      {{- include "ballast.podMetadata" (dict "root" . "annotations" (dict "kubectl.kubernetes.io/default-container" "webhook")) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "ballast.serviceAccountName" . | quote }}
      {{- include "ballast.podSpec" $own | nindent 6 }}
      terminationGracePeriodSeconds: 30
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - name: webhook
          {{- include "ballast.container" . | nindent 10 }}
          args:
            - serve
            - --listen=:{{ .Values.port }}
            - --ops-listen=:{{ .Values.opsPort }}
            - --leader-elect
            - --namespace=$(POD_NAMESPACE)
            - --advertise=$(POD_IP):{{ .Values.port }}
            # Long enough for every proxy to drop this pod before it stops accepting.
            - --drain=5s
            {{- /* The default is left unsaid, so that a kustomization can set BALLAST_MODE. */}}
            {{- if ne (include "ballast.mode" .) "Enforce" }}
            - --mode={{ include "ballast.mode" . }}
            {{- end }}
            {{- with .Values.rebalance }}
            {{- if ne (.mode | default "Off") "Audit" }}
            - --rebalance={{ .mode | default "Off" }}
            {{- end }}
            {{- if ne .after "5m" }}
            - --rebalance-after={{ .after }}
            {{- end }}
            {{- if ne (int .atOnce) 5 }}
            - --rebalance-at-once={{ .atOnce }}
            {{- end }}
            {{- end }}
            {{- if .Values.surgeEvictions }}
            - --surge-evictions
            {{- end }}
            {{- if ne $name "ballast" }}
            - --name={{ $name }}
            {{- end }}
            {{- if or .Values.webhook.namespaceSelector .Values.webhook.excludedNamespaces (ne (include "ballast.namespace" .) "ballast-system") }}
            - {{ print "--namespaces=" (include "ballast.namespaceSelector" . | include "ballast.selectorFlag") | quote }}
            {{- end }}
            {{- range .Values.webhook.kubeSystemPods }}
            {{- $selector := include "ballast.kubeSystemSelector" (dict "root" $ "labels" .) }}
            - {{ print "--kube-system-pods=" (include "ballast.selectorFlag" $selector) | quote }}
            {{- end }}
            {{- range .Values.schedulerNames }}
            - --scheduler-name={{ . }}
            {{- end }}
            {{- with .Values.reserve }}
            {{- if ne .shrinkAfter "10m" }}
            - --reserve-shrink-after={{ .shrinkAfter }}
            {{- end }}
            {{- if ne (toString .cap) "150%" }}
            - --reserve-cap={{ .cap }}
            {{- end }}
            {{- end }}
            {{- with .Values.placeholders.image }}
            - {{ print "--placeholder-image=" . | quote }}
            {{- range $.Values.imagePullSecrets }}
            - --placeholder-pull-secret={{ .name }}
            {{- end }}
            {{- end }}
            {{- if .Values.certManager.enabled }}
            - --tls-cert-file=/etc/ballast/tls/tls.crt
            - --tls-key-file=/etc/ballast/tls/tls.key
            - --tls-ca-file=/etc/ballast/tls/ca.crt
            {{- end }}
            {{- if .Values.clientCA.configMapName }}
            - --client-ca-file=/etc/ballast/client-ca/ca.crt
            {{- end }}
            {{- range .Values.clientCA.allowedNames }}
            - {{ print "--client-name=" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
            - {name: ops, containerPort: {{ .Values.opsPort }}}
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
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            {{- if .Values.certManager.enabled }}
            - {name: tls, mountPath: /etc/ballast/tls, readOnly: true}
            {{- end }}
            {{- if .Values.clientCA.configMapName }}
            - {name: client-ca, mountPath: /etc/ballast/client-ca, readOnly: true}
            {{- end }}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- if eq .Values.culler.runAs "Sidecar" }}
        - name: culler
          # A container that is down makes its pod unready, which would take the webhook out of its
          # Service. So the culler is restarted inside the container, and has no probes.
          command: [ballast, supervise]
          {{- include "ballast.culler.container" . | nindent 10 }}
        {{- end }}
      volumes:
        {{- if and (eq .Values.culler.runAs "Sidecar") .Values.culler.caConfigMapName }}
        {{- include "ballast.culler.caVolume" . | nindent 8 }}
        {{- end }}
        {{- if .Values.certManager.enabled }}
        - name: tls
          secret: {secretName: {{ $name }}-tls}
        {{- end }}
        {{- with .Values.clientCA.configMapName }}
        - name: client-ca
          configMap: {name: {{ quote . }}}
        {{- end }}
        # The serving key passes through here as it is loaded, and so never touches a disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
