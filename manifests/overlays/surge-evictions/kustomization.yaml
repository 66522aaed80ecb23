# Ballast holds an eviction that would cause a gap until the pod's replacement is Ready.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/surge-evictions
