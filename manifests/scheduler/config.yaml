# For a control plane that you run: pass this file to kube-scheduler with --config.
# docs/install.md has the steps. On a managed cluster use overlays/second-scheduler.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
# The scheduler samples nodes before it asks an extender. If Ballast refused the whole sample, the
# pod would wait although other nodes have room.
percentageOfNodesToScore: 100
extenders:
  # A scheduler on the host network has no cluster DNS: put the Service's ClusterIP here.
  - urlPrefix: https://ballast.ballast-system.svc
    filterVerb: filter
    # Only `pack` and `mode: Score` need this one. Without it, each pod costs one call less.
    prioritizeVerb: prioritize
    preemptVerb: preempt
    # Enough for packing to outweigh the scheduler's own preference for empty nodes.
    weight: 10
    # Send node names, not whole nodes.
    nodeCacheCapable: true
    # When Ballast is down, schedule without it.
    ignorable: true
    httpTimeout: 2s
    enableHTTPS: true
    tlsConfig:
      serverName: ballast.ballast-system.svc
      caFile: /etc/kubernetes/ballast/ca.crt
      # From the Secret ballast-callers. Ballast refuses a scheduler that shows no certificate.
      certFile: /etc/kubernetes/ballast/scheduler.crt
      keyFile: /etc/kubernetes/ballast/scheduler.key
