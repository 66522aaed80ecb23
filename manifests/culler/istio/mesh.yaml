# Generated from manifests/chart by `python -m tests.shipping.generate`.
# An ALLOW policy makes the workloads that it selects deny everything else, so none is shipped.
# The culler puts one beside the policy that Kubeflow gives each profile, where it can only admit more.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ballast-culler-standalone-istio"
rules:
  - apiGroups: [security.istio.io]
    resources: [authorizationpolicies]
    resourceNames: [ns-owner-access-istio]
    verbs: [list]
  - apiGroups: [security.istio.io]
    resources: [authorizationpolicies]
    resourceNames: [ballast-culler]
    verbs: [list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "ballast-culler-standalone-istio"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "ballast-culler-standalone-istio"
subjects:
  - kind: ServiceAccount
    name: "ballast-culler"
    namespace: "ballast-culler"
---
# Kubeflow's default Sidecar hides users' namespaces from every proxy. Probes would then leave
# without mutual TLS, carry no identity, and be refused whatever the AuthorizationPolicy says.
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata:
  name: "ballast-culler"
  namespace: "ballast-culler"
spec:
  workloadSelector:
    labels:
      app.kubernetes.io/name: "ballast-culler"
  egress:
    - hosts: ["*/*"]
---
# RBAC limits that right to one name. This limits it to one content and one owner.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "ballast-culler-standalone-istio"
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [security.istio.io]
        apiVersions: ["*"]
        resources: [authorizationpolicies]
        resourceNames: [ballast-culler]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: by-the-culler
      expression: request.userInfo.username == "system:serviceaccount:ballast-culler:ballast-culler"
  validations:
    - message: the culler may write only the rule that it was installed with
      expression: >-
        dyn(object.spec).size() == 2 && object.spec.action == "ALLOW" &&
        object.spec.rules.size() == 1 && dyn(object.spec.rules[0]).size() == 2 &&
        dyn(object.spec.rules[0].from) == [{"source":{"principals":["cluster.local/ns/ballast-culler/sa/ballast-culler"]}}] &&
        dyn(object.spec.rules[0].to) == [{"operation":{"methods":["GET"],"paths":["*/api/status","*/api/kernels","*/api/terminals","*/api/metrics/v1","*/healthz","*/api/kernels/","*/healthz/","*/api","*/channels"]}}]
    - message: the culler may write only beside a profile's own policy
      expression: >-
        request.namespace != "istio-system" &&
        object.metadata.ownerReferences.map(owner, [owner.apiVersion, owner.kind, owner.name]) ==
        [["security.istio.io/v1", "AuthorizationPolicy", "ns-owner-access-istio"]]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "ballast-culler-standalone-istio"
spec:
  policyName: ballast-culler-standalone-istio
  validationActions: [Deny]
