# Ballast from your own copy of its repository. Put in that copy's address, and your image.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: ballast
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/ballast.git
    targetRevision: main
    path: manifests/chart
    helm:
      valuesObject:
        mode: Audit
        image: {repository: registry.example.com/kube-ballast}
  destination:
    server: https://kubernetes.default.svc
    namespace: ballast-system
  # Ballast or cert-manager writes the bundles. Ballast adds the entries that carry its token.
  ignoreDifferences:
    - group: admissionregistration.k8s.io
      kind: MutatingWebhookConfiguration
      jqPathExpressions:
        - .webhooks[]?.clientConfig.caBundle
        - .webhooks[]? | select(.name | startswith("authenticated."))
    - group: admissionregistration.k8s.io
      kind: ValidatingWebhookConfiguration
      jqPathExpressions:
        - .webhooks[]?.clientConfig.caBundle
        - .webhooks[]? | select(.name | startswith("authenticated."))
    # Ballast restarts the second scheduler through this annotation when the CA changes.
    - group: apps
      kind: Deployment
      name: ballast-scheduler
      jsonPointers: [/spec/template/metadata/annotations/kubeballast.io~1ca-bundle]
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, RespectIgnoreDifferences=true]
