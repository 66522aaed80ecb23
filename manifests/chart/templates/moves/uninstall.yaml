{{- /*
`helm uninstall` runs `ballast release`, which ends every move. The hook runs after the release's
objects are deleted: by then Ballast has no right to start another move, and a hook that fails
cannot keep the webhooks in place. An installation that moves no pod has no hook to wait for.
*/ -}}
{{- $name := print (include "ballast.fullname" .) "-release" }}
{{- /* The upgrade that turns moves off may find one in progress, and no Ballast alive to undo it. */}}
{{- $undoRole := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (print (include "ballast.fullname" .) "-undo") }}
{{- if or (include "ballast.mayMove" .) $undoRole.rules }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $own := dict "root" . "name" $name "annotations" $hook "account" $name }}
{{- $wide := merge (dict "clusterScoped" true) $own }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "ballast.metadata" $wide | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch, delete]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
{{ include "ballast.binding" $wide }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- $last := merge (dict "helm.sh/hook-weight" "1" "helm.sh/hook-output-log-policy" "hook-failed") $hook }}
  {{- include "ballast.metadata" (dict "root" . "name" $name "annotations" $last) | nindent 2 }}
spec:
  backoffLimit: 2
  # Well within Helm's five minutes, even if the image cannot be pulled.
  activeDeadlineSeconds: 120
  template:
    metadata:
      {{- /* Not Ballast's own name label, or its Service and its budget would select this pod. */}}
      {{- include "ballast.podMetadata" (dict "root" . "suffix" "-release" "labels" (dict "sidecar.istio.io/inject" "false")) | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "ballast.podBasics" (dict "root" .) | nindent 6 }}
      {{- /* The chart's own class is gone by now. */}}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: release
          {{- include "ballast.container" . | nindent 10 }}
          args: [release, --all-namespaces]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
{{- end }}
