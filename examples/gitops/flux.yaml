# Ballast from your own copy of its repository. Put in that copy's address, and your image.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: ballast
  namespace: flux-system
spec:
  interval: 10m
  url: https://git.example.com/platform/ballast.git
  ref: {branch: main}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: ballast
  namespace: flux-system
spec:
  interval: 10m
  releaseName: ballast
  targetNamespace: ballast-system
  storageNamespace: ballast-system
  install: {createNamespace: true}
  chart:
    spec:
      chart: manifests/chart
      sourceRef: {kind: GitRepository, name: ballast}
      reconcileStrategy: Revision
  test: {enable: true}
  values:
    mode: Audit
    image: {repository: registry.example.com/kube-ballast}
  driftDetection:
    mode: enabled
    ignore:
      # Ballast or cert-manager writes the bundles.
      - target: {kind: MutatingWebhookConfiguration}
        paths: [/webhooks/0/clientConfig/caBundle]
      - target: {kind: ValidatingWebhookConfiguration}
        paths: [/webhooks/0/clientConfig/caBundle]
      # Ballast restarts the second scheduler through this annotation when the CA changes.
      - target: {kind: Deployment, name: ballast-scheduler}
        paths: [/spec/template/metadata/annotations/kubeballast.io~1ca-bundle]
