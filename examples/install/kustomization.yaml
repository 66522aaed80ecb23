# Your own installation. Copy this folder anywhere, name your image, and `kubectl apply -k` it.
#
# ballast.yaml is manifests/overlays/audit. To enforce, or to upgrade, write it again:
#   kubectl kustomize CHECKOUT/manifests/base > ballast.yaml
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ballast.yaml
configurations:
  - references.yaml
images:
  - {name: kube-ballast, newName: registry.example.com/kube-ballast, newTag: 0.1.0}
  # For the second scheduler. Keep the minor version equal to the cluster's.
  - {name: registry.k8s.io/kube-scheduler, newTag: v1.34.3}
