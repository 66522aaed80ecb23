# Every value of the chart is here. One that is misspelt or wrong is refused by name.

# Enforce: pin pods, keep deletion costs and hold CapacityPolicies.
# Audit: only report what Enforce would do.
# Off: let everything through, and report nothing.
# Only Enforce grants Ballast the right to patch, delete or evict pods.
mode: Enforce

# Moving running pods back into balance: docs/rebalancing.md.
rebalance:
  # Enforce: move the pods of any skewed workload.
  # Audit: only report those moves, but move back the pods that Ballast let past a hard constraint.
  # Off: move no pod, let none past a hard constraint, and grant no right to evict
  # unless surgeEvictions needs it.
  mode: Audit
  # How long a workload must have been skewed, and its destination healthy.
  after: 5m
  # The most moves in progress in the cluster.
  atOnce: 5

# Hold an eviction that would leave a Deployment short, or that a budget would block, until the pod's
# replacement is Ready. It has no effect outside Enforce mode. See docs/drains.md.
surgeEvictions: false

image:
  # Put before the repository, if that does not name a registry itself.
  registry: ""
  repository: kube-ballast
  # Empty: the chart's appVersion. Quote a tag that looks like a number.
  tag: ""
  # sha256:..., which decides over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For example: [{name: registry-login}]
imagePullSecrets: []

# ---- Which pods

webhook:
  # Never sent to Ballast. Its own namespace is always left out, and so is the rest of kube-system.
  excludedNamespaces: []
  # The workloads in kube-system that Ballast steers, each by the labels of its pods. Static pods,
  # DaemonSets and Ballast's own pods stay out.
  # For example: [{k8s-app: kube-dns}, {app: ebs-csi-controller}]
  kubeSystemPods: []
  # Pin pods, and keep deletion costs, only in these namespaces. Bindings are still checked in the
  # others, since headroom is exact only if all are seen.
  # For example: {matchLabels: {kubeballast.io/enabled: "true"}}
  namespaceSelector: {}
  # Whether bindings may be checked, which makes `enforcement: Extender` exact. Ballast stops the
  # calls itself while no policy needs them.
  bindingGuard: true
  # On both webhook configurations.
  annotations:
    # AKS otherwise rewrites each namespaceSelector, and so fights Helm and Argo CD for that field.
    admissions.enforcer/disabled: "true"
# The schedulers whose pods are pinned. Empty: default-scheduler, ballast-scheduler and GKE's
# gke.io/optimize-utilization-scheduler.
schedulerNames: []

# ---- Reaching the webhook

# TLS. A private GKE control plane reaches pods only on 443 and 10250, unless a rule is added.
port: 8443
# Plain HTTP: probes and metrics.
opsPort: 8080
# For a control plane that cannot reach pod addresses, as on EKS with an overlay network. Each
# replica then needs a node of its own with the ports free, and the namespace must have the Pod
# Security level `privileged`.
hostNetwork: false

# Without it, Ballast makes and renews its own certificates.
certManager:
  enabled: false
  # An issuer of yours that fills in ca.crt, such as {kind: ClusterIssuer, name: internal-ca}.
  # Empty: the chart adds a CA of its own.
  issuerRef: {}

# Ballast gives its callers their credentials itself. This requires a certificate from a CA of yours
# instead, which takes a flag on the API server: docs/certificates.md.
clientCA:
  # A ConfigMap in Ballast's namespace, with the CA under ca.crt.
  configMapName: ""
  # The common names to let in. Empty: any that the CA has signed.
  allowedNames: []

networkPolicy:
  enabled: true
  # Who may reach `port`, beside Ballast's own pods and scheduler. With both empty, anybody, though
  # Ballast answers only callers that have a credential.
  # The control plane's addresses, such as [172.16.0.0/28].
  allowedCIDRs: []
  # NetworkPolicy peers, for a control plane that calls through proxy agents in the cluster.
  allowedPeers: []
  # The peers that may read metrics.
  metricsPeers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
    - namespaceSelector:
        matchLabels: {kubeballast.io/metrics: enabled}

# ---- The culler of idle notebooks

culler:
  # Sidecar, Deployment or None. A Deployment has a ServiceAccount with only the culler's rights.
  runAs: Sidecar
  # The variables of docs/culling.md, such as {ENABLE_CULLING: true, CULL_IDLE_TIME: 8h}. Nothing is
  # culled without the first. They override those of a ConfigMap named ballast-culler.
  settings: {}
  # Whether it only reports. null: it does, unless mode is Enforce.
  dryRun: null
  # Notebooks and Workspaces are found by themselves. For a hub, see docs/jupyterhub.md.
  jupyterhub:
    # Its proxy, such as http://proxy-public.jupyterhub.
    url: ""
    tokenSecret: {name: "", key: token}
  # Where warnings and stops are posted, such as a Slack webhook.
  notifyWebhook:
    urlSecret: {name: "", key: url}
  # A ConfigMap whose ca.crt is trusted too, for the hub and Prometheus.
  caConfigMapName: ""
  # For Kubeflow's mesh, with runAs: Deployment. The culler keeps an AuthorizationPolicy that admits
  # it in each Kubeflow profile's namespace, and in no other.
  istio:
    enabled: false
    # A policy there would cover the whole mesh, so the culler is refused the right to write one.
    rootNamespace: istio-system
    # With no sidecars or waypoints. The culler is then let in to all of port 8888.
    ambient: false
  # Plain HTTP: probes and metrics.
  opsPort: 8081
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {cpu: "1", memory: 512Mi}
  # More flags of `ballast cull`.
  extraArgs: []
  extraEnv: []

# ---- ReservePolicies

reserve:
  # How long a reserve keeps room that it no longer needs.
  shrinkAfter: 10m
  # The most nodes that may run nothing but a reserve: a number, or a share of the nodes that run
  # workloads. A policy that needs more holds nothing.
  cap: 150%

# ---- CapacityPolicies

# The idle pods of `enforcement: Placeholders`, and of reserves.
placeholders:
  # Your copy of the pause image, pulled with imagePullSecrets. Empty: registry.k8s.io/pause.
  image: ""

# A second scheduler, for `enforcement: Extender` on a managed cluster. Pods choose it with
# `schedulerName: ballast-scheduler`.
scheduler:
  enabled: false
  # What it asks Ballast. Only `pack` and `mode: Score` need prioritize, and it is faster without.
  verbs: [filter, prioritize, preempt]
  image:
    registry: ""
    repository: registry.k8s.io/kube-scheduler
    # Empty: the cluster's version.
    tag: ""
    digest: ""
    pullPolicy: IfNotPresent
  # Unlike the webhook, a scheduler cannot fail open: its pods wait for it.
  replicaCount: 2
  # With clientCA: a Secret of type kubernetes.io/tls, with the certificate that it shows Ballast.
  clientCertSecretName: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  # More flags of kube-scheduler.
  extraArgs: []

# ---- Monitoring

# These two need the Prometheus Operator's CRDs. `labels` are those that your Prometheus selects.
serviceMonitor:
  enabled: false
  labels: {}
  # Added to each endpoint, such as {interval: 30s}.
  endpointConfig: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap, for Grafana's dashboard sidecar to find by its labels.
grafanaDashboard:
  enabled: false
  # Empty: Ballast's.
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}

# ---- The webhook's pods

# One replica decides, so more than two add no speed.
replicaCount: 2
resources:
  requests: {cpu: 250m, memory: 256Mi}
  # One Python process cannot use two cores, so this limit never throttles an admission.
  limits: {cpu: "2", memory: 1Gi}
# More flags of `ballast serve`, such as [--no-rescue]. docs/reference.md lists them.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
serviceAccount:
  create: true
  # Empty: ballast.
  name: ""
  annotations: {}

# ---- The pods of the webhook, the culler and the scheduler alike

nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
# One with no labelSelector selects the pods of its own Deployment.
topologySpreadConstraints:
  # Hard across nodes; on a cluster of one node both replicas still run.
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
    nodeTaintsPolicy: Honor
    matchLabelKeys: [pod-template-hash]
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
# Empty: the chart adds a class above ordinary workloads, which evicts nobody to start.
priorityClassName: ""
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# It names no user, since OpenShift assigns one. Elsewhere the pods run as 65532.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
podLabels: {}
podAnnotations: {}

# ---- The release

# A cluster has one Ballast, so names do not depend on the release: they are ballast, ballast-tls,
# ballast-culler and so on. Either of these replaces `ballast` in every name, and nameOverride in
# the label app.kubernetes.io/name too.
nameOverride: ""
fullnameOverride: ""
# Empty: the release's. Another must exist already.
namespaceOverride: ""
# On every object.
commonLabels: {}
commonAnnotations: {}
crds:
  # Upgraded with the release, and kept when it is uninstalled. false: you apply manifests/crds.
  enabled: true
test:
  # Where `helm test` sends its dry-run pod. Empty: a namespace that it makes and then deletes,
  # with the matchLabels of webhook.namespaceSelector.
  namespace: ""
# More manifests, which may hold templates. Policies can be here once the CRDs are installed.
extraObjects: []
