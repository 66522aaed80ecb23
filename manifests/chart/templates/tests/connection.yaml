{{- /*
`helm test`: a pod of Ballast's image sends a dry-run pod to the API server, and looks for the
webhook's answer in it. Its rights exist only while it runs. The pod stays, for its log.
*/ -}}
{{- $name := print (include "ballast.fullname" .) "-test" }}
{{- $namespace := .Values.test.namespace | default $name }}
{{- $own := dict "root" . }}
{{- /* One hook, with the pod's name: `helm test --logs` takes every hook for a pod. */}}
apiVersion: v1
kind: List
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
items:
  {{- range include "ballast.test.rights" . | splitList "\n---\n" }}
  {{- with trim . }}
  - {{ indent 4 . | trim }}
  {{- end }}
  {{- end }}
---
apiVersion: v1
kind: Pod
metadata:
  {{- /* Not Ballast's own name label, or the Service would select this pod. */}}
  {{- $labels := merge (dict "app.kubernetes.io/name" (print (include "ballast.name" .) "-test") "sidecar.istio.io/inject" "false") .Values.podLabels }}
  {{- include "ballast.metadata" (dict "root" . "name" $name "labels" $labels "annotations" (dict "helm.sh/hook" "test" "helm.sh/hook-weight" "1")) | nindent 2 }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ $name }}
  {{- include "ballast.podBasics" $own | nindent 2 }}
  containers:
    - name: doctor
      {{- include "ballast.container" . | nindent 6 }}
      args:
        - doctor
        - --only=connection
        - --wait=1m
        - --name={{ include "ballast.fullname" . }}
        - --namespace={{ include "ballast.namespace" . }}
        - --pod-namespace={{ $namespace }}
      terminationMessagePolicy: FallbackToLogsOnError
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {cpu: "1", memory: 256Mi}
