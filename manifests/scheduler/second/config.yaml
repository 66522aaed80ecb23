# Generated from manifests/chart by `python -m tests.shipping.generate`.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: ballast-scheduler
leaderElection:
  leaderElect: true
  resourceNamespace: "ballast-system"
  resourceName: ballast-scheduler
percentageOfNodesToScore: 100
extenders:
  # The Service's short name, which holds in whichever namespace the two are installed.
  - urlPrefix: https://ballast
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    weight: 10
    nodeCacheCapable: true
    ignorable: true
    httpTimeout: 2s
    enableHTTPS: true
    tlsConfig:
      serverName: ballast.ballast-system.svc
      caFile: /etc/ballast/ca/ca.crt
      certFile: /etc/ballast/client/tls.crt
      keyFile: /etc/ballast/client/tls.key
