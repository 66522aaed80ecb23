{{- if .Values.podDisruptionBudget.enabled }}
---
{{ include "ballast.podDisruptionBudget" (dict "root" .) }}
{{- end }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "ballast.metadata" (dict "root" . "clusterScoped" true) | nindent 2 }}
description: Above ordinary workloads and below the system classes. It evicts nobody to start.
value: 1000000
preemptionPolicy: Never
{{- end }}
