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
---
# It owns the placeholders' DaemonSets, so they go when it does.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-placeholder" "clusterScoped" true) | nindent 2 }}
description: For the idle pods that hold headroom. They evict nobody.
value: 1000000000
preemptionPolicy: Never
---
# It owns the pods of every reserve, so they go when it does.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "ballast.metadata" (dict "root" . "suffix" "-reserve" "clusterScoped" true) | nindent 2 }}
description: For the idle pods that hold a reserve. They give way to other pods.
value: -10
preemptionPolicy: Never
