apiVersion: v2
name: ballast
description: "Keeps a Kubernetes cluster balanced: even zones, exact headroom, no idle notebooks."
type: application
version: 0.1.0
appVersion: 0.1.0
# The suffix admits providers' versions, such as v1.31.4-eks-2d5f260.
kubeVersion: ">=1.29.0-0"
keywords: [scheduling, topology-spread, admission-webhook, capacity, kubeflow]
