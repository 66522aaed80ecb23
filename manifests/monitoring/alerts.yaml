# A Prometheus rule file. docs/operating.md says how to load it, and what to do about each alert.
#
# None is critical: whatever happens to Ballast, pods are still created and scheduled.
groups:
  - name: ballast
    rules:
      - alert: BallastDown
        expr: absent(ballast_cache_stale)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No Ballast replica is being scraped, so pods may be getting stock scheduling.

      # The window is shorter than `for`, so that one restart or takeover does not fire it.
      - alert: BallastFailingOpen
        expr: |
          sum by (reason) (rate(ballast_fail_open_total[5m])) > 0
          or
          sum by (reason) (rate(ballast_admissions_total{outcome="failed_open"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Ballast lets requests through without a decision: {{ $labels.reason }}."

      - alert: BallastCacheStale
        expr: ballast_cache_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost its watch on the API server, and abstains."

      # A loop that crashes is restarted, so the pod stays healthy while its work goes undone.
      - alert: BallastLoopCrashing
        expr: sum by (loop) (rate(ballast_loop_restarts_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Ballast's {{ $labels.loop }} loop keeps crashing."

      # A bug that one object brings out crashes no loop, so the alert above does not see it.
      - alert: BallastObjectsSkipped
        expr: sum by (loop) (rate(ballast_object_failures_total{cause="Bug"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Ballast's {{ $labels.loop }} loop keeps failing on some object. Its log names the object."

      - alert: BallastPodsStranded
        expr: max(ballast_stranded_pods) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pinned pods cannot be scheduled in their domain."

      # Long enough for a rollout or a drain to end, and for rebalancing to have its turn.
      - alert: BallastWorkloadSkewed
        expr: max by (workload_namespace, kind, workload, key) (ballast_workload_skew) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload_namespace }}/{{ $labels.workload }} stays at a skew of {{ $value }}."

      - alert: BallastWorkloadUnsteered
        expr: max by (workload_namespace, kind, workload, reason) (ballast_workload_unsteered) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload_namespace }}/{{ $labels.workload }} no longer gets pins: {{ $labels.reason }}."

      - alert: BallastZoneLossNotSurvivable
        expr: max by (zone) (ballast_zone_loss_workloads{outcome=~"down|short"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Some workloads would miss their requirement after the loss of {{ $labels.zone }}."

      - alert: BallastReserveNotCovered
        expr: min by (policy) (ballast_reserve_covered{mode="Enforce"}) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "ReservePolicy {{ $labels.policy }} does not cover the loss of every domain."

      # A 90-day certificate is renewed with 30 days left, so by now renewal has failed for 16.
      - alert: BallastCertificateExpiring
        expr: min by (certificate) (ballast_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Ballast's {{ $labels.certificate }} certificate has under 14 days left."

      - alert: BallastSchedulerNeedsNewCA
        expr: max(ballast_ca_rotation_pending) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A new CA is in the bundle. Give it to your own kube-scheduler, and restart that.

      # What a scheduler or an API server looks like from here when it holds the wrong CA.
      - alert: BallastHandshakesFailing
        expr: sum(rate(ballast_connections_dropped_total{reason="Handshake"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A caller keeps failing the TLS handshake, and is going on without Ballast.

      # A refused API server or scheduler goes on without Ballast. A refused reader sees the error.
      - alert: BallastCallerRefused
        expr: sum by (caller) (rate(ballast_callers_refused_total{caller!="Reader"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Ballast keeps refusing calls that lack the {{ $labels.caller }} credential."

      # It needs kube-state-metrics, and no Ballast. Only a move makes a Deployment a pod's
      # controller, and by default a move has ten minutes.
      - alert: BallastMoveAbandoned
        expr: |
          max by (namespace, pod, owner_name) (kube_pod_owner{owner_kind="Deployment", owner_is_controller="true"})
          unless on (namespace, pod) kube_pod_status_phase{phase=~"Succeeded|Failed"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} is still outside its ReplicaSet, so no rollout of {{ $labels.owner_name }} replaces it."

  - name: ballast-culler
    rules:
      - alert: BallastNotebooksUnreachable
        expr: sum(ballast_notebooks{state="unknown"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} notebooks cannot be probed, and so are never culled."

      - alert: BallastCullerMisconfigured
        expr: max(ballast_culler_config_error) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A bad setting keeps the culler from culling.

      - alert: BallastCullerStalled
        expr: |
          time() - max(ballast_culler_last_pass_timestamp_seconds) > 3600
          and max(ballast_culler_enabled) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The culler is enabled, and has not finished a pass for an hour.

      - alert: BallastTwoCullers
        expr: max(ballast_culler_builtin_detected) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Kubeflow's own culler is running too, and may stop notebooks that Ballast keeps.
