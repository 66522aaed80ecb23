# Steers the pods in kube-system that have the label kubeballast.io/enabled=true, when listed under
# `components`. To select by another label, copy this folder and change the label in both patches.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: MutatingWebhookConfiguration, name: ballast}
    path: webhook.yaml
  - target: {kind: Deployment, name: ballast}
    path: flag.yaml
