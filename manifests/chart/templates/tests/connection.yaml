{{- /*
`helm test`: a pod of Ballast's image sends a dry-run pod to the API server, and looks for the
webhook's answer in it. Its rights exist only while it runs. The pod stays, for its log.
*/ -}}
{{- $name := print (include "ballast.fullname" .) "-test" }}
{{- $namespace := .Values.test.namespace | default $name }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $own := dict "root" . "name" $name "annotations" $hook "account" $name }}
{{- $wide := merge (dict "clusterScoped" true) $own }}
{{- $there := merge (dict "name" (print $name "-pods") "namespace" $namespace) $own }}
{{- if not .Values.test.namespace }}
{{- $labels := merge (dict "pod-security.kubernetes.io/enforce" "restricted") (.Values.webhook.namespaceSelector.matchLabels | default dict) }}
apiVersion: v1
kind: Namespace
metadata:
  {{- include "ballast.metadata" (dict "root" . "name" $name "clusterScoped" true "labels" $labels "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)) | nindent 2 }}
{{- end }}
---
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
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "ballast.fullname" . | quote }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
---
{{ include "ballast.binding" $wide }}
---
# To say why, if there is no answer.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services, pods]
    verbs: [get, list]
---
{{ include "ballast.binding" $own }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ballast.metadata" $there | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
{{ include "ballast.binding" $there }}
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
