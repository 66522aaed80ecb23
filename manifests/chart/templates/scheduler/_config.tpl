{{/* manifests/scheduler/config.yaml explains the extender's settings. */}}
{{- define "ballast.scheduler.config" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: ballast-scheduler
leaderElection:
  leaderElect: true
  resourceNamespace: {{ include "ballast.namespace" . | quote }}
  resourceName: {{ include "ballast.fullname" . }}-scheduler
percentageOfNodesToScore: 100
extenders:
  # The Service's short name, which holds in whichever namespace the two are installed.
  - urlPrefix: https://{{ include "ballast.fullname" . }}
    {{- range .Values.scheduler.verbs }}
    {{ . }}Verb: {{ . }}
    {{- end }}
    weight: 10
    nodeCacheCapable: true
    ignorable: true
    httpTimeout: 2s
    enableHTTPS: true
    tlsConfig:
      serverName: {{ include "ballast.host" . }}
      caFile: /etc/ballast/ca/ca.crt
      certFile: /etc/ballast/client/tls.crt
      keyFile: /etc/ballast/client/tls.key
{{- end }}
