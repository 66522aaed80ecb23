{{- if .Values.culler.istio.enabled }}
{{- $own := dict "root" . "suffix" "-culler" }}
{{- $name := print (include "ballast.fullname" .) "-culler" }}
{{- $mesh := dict "root" . "name" (print $name "-istio") "clusterScoped" true }}
{{- $rule := include "ballast.culler.istioRule" . | fromYaml }}
# An ALLOW policy makes the workloads that it selects deny everything else, so none is shipped.
# The culler puts one beside the policy that Kubeflow gives each profile, where it can only admit more.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "ballast.metadata" $mesh | nindent 2 }}
rules:
  - apiGroups: [security.istio.io]
    resources: [authorizationpolicies]
    resourceNames: [ns-owner-access-istio]
    verbs: [list]
  - apiGroups: [security.istio.io]
    resources: [authorizationpolicies]
    resourceNames: [{{ $name }}]
    verbs: [list, create, patch, delete]
---
{{ include "ballast.binding" (merge (dict "account" $name) $mesh) }}
---
# RBAC limits that right to one name. This limits it to one content and one owner.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "ballast.metadata" $mesh | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [security.istio.io]
        apiVersions: ["*"]
        resources: [authorizationpolicies]
        resourceNames: [{{ $name }}]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: by-the-culler
      expression: request.userInfo.username == "system:serviceaccount:{{ include "ballast.namespace" . }}:{{ $name }}"
  validations:
    - message: the culler may write only the rule that it was installed with
      expression: >-
        dyn(object.spec).size() == 2 && object.spec.action == "ALLOW" &&
        object.spec.rules.size() == 1 && dyn(object.spec.rules[0]).size() == 2 &&
        dyn(object.spec.rules[0].from) == {{ toJson $rule.from }} &&
        dyn(object.spec.rules[0].to) == {{ toJson $rule.to }}
    - message: the culler may write only beside a profile's own policy
      expression: >-
        request.namespace != {{ quote .Values.culler.istio.rootNamespace }} &&
        object.metadata.ownerReferences.map(owner, [owner.apiVersion, owner.kind, owner.name]) ==
        [["security.istio.io/v1", "AuthorizationPolicy", "ns-owner-access-istio"]]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "ballast.metadata" $mesh | nindent 2 }}
spec:
  policyName: {{ $name }}-istio
  validationActions: [Deny]
{{- if not .Values.culler.istio.ambient }}
---
# Kubeflow's default Sidecar hides users' namespaces from every proxy. Probes would then leave
# without mutual TLS, carry no identity, and be refused whatever the AuthorizationPolicy says.
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata:
  {{- include "ballast.metadata" $own | nindent 2 }}
spec:
  workloadSelector:
    labels:
      {{- include "ballast.selector" $own | nindent 6 }}
  egress:
    - hosts: ["*/*"]
{{- end }}
{{- end }}
