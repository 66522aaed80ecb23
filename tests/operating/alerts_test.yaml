# promtool test rules tests/operating/alerts_test.yaml
rule_files: [../../manifests/monitoring/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy pair is silent through a takeover, a relist and a rescue
    interval: 1m
    input_series:
      - {series: 'ballast_cache_stale{instance="one"}', values: 0x10 1 1 0x120}
      - {series: 'ballast_cache_stale{instance="two"}', values: 0x130}
      - {series: 'ballast_fail_open_total{reason="NoLeader"}', values: 0x10 40x120}
      - {series: 'ballast_admissions_total{outcome="pinned"}', values: 0+50x130}
      - {series: 'ballast_admissions_total{outcome="unpinned"}', values: 0+50x130}
      - {series: 'ballast_connections_dropped_total{reason="Handshake"}', values: 0x10 2x120}
      - {series: 'ballast_loop_restarts_total{loop="rescue"}', values: 0x10 1x120}
      - {series: ballast_stranded_pods, values: 0x10 3 3 0x120}
      - {series: 'ballast_workload_skew{workload="web"}', values: _x10 3x20 stale}
      - {series: 'ballast_workload_unsteered{workload="web"}', values: _x10 1x5 stale}
      - series: 'ballast_certificate_expiry_timestamp_seconds{certificate="serving"}'
        values: 2592000x130
      - {series: 'ballast_certificate_expiry_timestamp_seconds{certificate="ca"}', values: NaN NaN}
      - {series: ballast_ca_rotation_pending, values: 0x130}
      - {series: 'ballast_notebooks{state="unknown"}', values: 0x10 1x5 0x120}
      - {series: 'ballast_notebooks{state="idle"}', values: 7x130}
      - {series: ballast_culler_enabled, values: 1x130}
      - {series: ballast_culler_config_error, values: 0x130}
      - {series: ballast_culler_builtin_detected, values: 0x130}
      - {series: 'ballast_culler_last_pass_timestamp_seconds{instance="one"}', values: 0+60x130}
      - {series: 'ballast_culler_last_pass_timestamp_seconds{instance="two"}', values: 0x130}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[2h])
        eval_time: 2h
        exp_samples: []

  - name: a culler that is switched off has not stalled
    interval: 1m
    input_series:
      - {series: ballast_culler_enabled, values: 0x130}
      - {series: ballast_culler_last_pass_timestamp_seconds, values: 0x130}
    alert_rule_test:
      - {alertname: BallastCullerStalled, eval_time: 2h, exp_alerts: []}

  - name: each lasting fault fires its alert
    interval: 1m
    input_series:
      - {series: 'ballast_cache_stale{instance="one"}', values: 1x60 stale}
      - {series: 'ballast_cache_stale{instance="two"}', values: 0x60 stale}
      - {series: 'ballast_fail_open_total{reason="NoLeader"}', values: 0+1x130}
      - series: 'ballast_admissions_total{outcome="failed_open",reason="StaleCache"}'
        values: 0+1x130
      - {series: 'ballast_connections_dropped_total{reason="Handshake"}', values: 0+1x130}
      - {series: 'ballast_loop_restarts_total{loop="rescue"}', values: 0+2x130}
      - {series: 'ballast_stranded_pods{instance="one"}', values: 3x130}
      - {series: 'ballast_stranded_pods{instance="two"}', values: 3x130}
      - series: 'ballast_workload_skew{workload_namespace="shop",workload="web",key="zone"}'
        values: 4x130
      - series: 'ballast_workload_unsteered{workload_namespace="shop",workload="db",reason="NoRoom"}'
        values: 1x130
      - series: 'ballast_certificate_expiry_timestamp_seconds{certificate="serving"}'
        values: 1123200x130
      - series: 'ballast_certificate_expiry_timestamp_seconds{certificate="ca"}'
        values: 315360000x130
      - {series: ballast_ca_rotation_pending, values: 1x130}
      - {series: 'ballast_notebooks{state="unknown"}', values: 4x130}
      - {series: ballast_culler_enabled, values: 1x130}
      - {series: ballast_culler_config_error, values: 1x130}
      - {series: ballast_culler_builtin_detected, values: 1x130}
      - {series: ballast_culler_last_pass_timestamp_seconds, values: 60x130}
    alert_rule_test:
      - alertname: BallastDown
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No Ballast replica is being scraped, so pods may be getting stock scheduling."
      - alertname: BallastFailingOpen
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, reason: NoLeader}
            exp_annotations:
              summary: "Ballast lets requests through without a decision: NoLeader."
          - exp_labels: {severity: warning, reason: StaleCache}
            exp_annotations:
              summary: "Ballast lets requests through without a decision: StaleCache."
      - alertname: BallastCacheStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: one}
            exp_annotations:
              summary: "one has lost its watch on the API server, and abstains."
      - alertname: BallastLoopCrashing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, loop: rescue}
            exp_annotations:
              summary: "Ballast's rescue loop keeps crashing."
      - alertname: BallastPodsStranded
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "3 pinned pods cannot be scheduled in their domain."
      - alertname: BallastWorkloadSkewed
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, workload_namespace: shop, workload: web, key: zone}
            exp_annotations:
              summary: "shop/web stays at a skew of 4."
      - alertname: BallastWorkloadUnsteered
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, workload_namespace: shop, workload: db, reason: NoRoom}
            exp_annotations:
              summary: "shop/db no longer gets pins: NoRoom."
      - alertname: BallastCertificateExpiring
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, certificate: serving}
            exp_annotations:
              summary: "Ballast's serving certificate has under 14 days left."
      - alertname: BallastSchedulerNeedsNewCA
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: "A new CA is in the bundle. Give it to your own kube-scheduler, and restart that."
      - alertname: BallastHandshakesFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A caller keeps failing the TLS handshake, and is going on without Ballast."
      - alertname: BallastNotebooksUnreachable
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "4 notebooks cannot be probed, and so are never culled."
      - alertname: BallastCullerMisconfigured
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A bad setting keeps the culler from culling."
      - alertname: BallastCullerStalled
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The culler is enabled, and has not finished a pass for an hour."
      - alertname: BallastTwoCullers
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Kubeflow's own culler is running too, and may stop notebooks that Ballast keeps."

  - name: a zone that cannot be lost, and one that only holds a StatefulSet's pod back
    interval: 1m
    input_series:
      - series: ballast_zone_loss_workloads{zone="a", outcome="short"}
        values: 2x70
      - series: ballast_zone_loss_workloads{zone="b", outcome="held"}
        values: 1x70
    alert_rule_test:
      - alertname: BallastZoneLossNotSurvivable
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, zone: a}
            exp_annotations:
              summary: "Some workloads would miss their requirement after the loss of a."

  - name: a move that never ends is seen with no metric of Ballast's
    interval: 1m
    input_series:
      - series: 'kube_pod_owner{namespace="shop", pod="left", owner_kind="Deployment", owner_name="web", owner_is_controller="true"}'
        values: 1x30
      - {series: 'kube_pod_status_phase{namespace="shop", pod="left", phase="Running"}', values: 1x30}
      - {series: 'kube_pod_status_phase{namespace="shop", pod="left", phase="Failed"}', values: 0x30}
      - series: 'kube_pod_owner{namespace="shop", pod="slow", owner_kind="Deployment", owner_name="api", owner_is_controller="true"}'
        values: 1x11 stale
      - series: 'kube_pod_owner{namespace="shop", pod="failed", owner_kind="Deployment", owner_name="cart", owner_is_controller="true"}'
        values: 1x30
      - {series: 'kube_pod_status_phase{namespace="shop", pod="failed", phase="Failed"}', values: 1x30}
      - series: 'kube_pod_owner{namespace="shop", pod="usual", owner_kind="ReplicaSet", owner_name="web-abc", owner_is_controller="true"}'
        values: 1x30
    alert_rule_test:
      - {alertname: BallastMoveAbandoned, eval_time: 11m, exp_alerts: []}
      - alertname: BallastMoveAbandoned
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: left, owner_name: web}
            exp_annotations:
              summary: shop/left is still outside its ReplicaSet, so no rollout of web replaces it.

  - name: lasting refusals and skipped objects fire, unless a reader or the API server is to blame
    interval: 1m
    input_series:
      - {series: 'ballast_callers_refused_total{caller="Scheduler"}', values: 0+3x40}
      - {series: 'ballast_callers_refused_total{caller="APIServer"}', values: 0x5 9x35}
      - {series: 'ballast_callers_refused_total{caller="Reader"}', values: 0+3x40}
      - {series: 'ballast_object_failures_total{loop="rescue", cause="Bug"}', values: 0+1x40}
      - {series: 'ballast_object_failures_total{loop="rebalance", cause="Refused"}', values: 0+1x40}
    alert_rule_test:
      - alertname: BallastCallerRefused
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, caller: Scheduler}
            exp_annotations:
              summary: Ballast keeps refusing calls that lack the Scheduler credential.
      - alertname: BallastObjectsSkipped
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, loop: rescue}
            exp_annotations:
              summary: Ballast's rescue loop keeps failing on some object. Its log names the object.

  - name: a reserve that stays short fires, unless it only audits
    interval: 1m
    input_series:
      - {series: 'ballast_reserve_covered{policy="short", domain="a", mode="Enforce"}', values: 0x40}
      - {series: 'ballast_reserve_covered{policy="short", domain="b", mode="Enforce"}', values: 1x40}
      - {series: 'ballast_reserve_covered{policy="grown", domain="a", mode="Enforce"}', values: 0x10 1x30}
      - {series: 'ballast_reserve_covered{policy="trial", domain="a", mode="Audit"}', values: 0x40}
    alert_rule_test:
      - alertname: BallastReserveNotCovered
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, policy: short}
            exp_annotations:
              summary: ReservePolicy short does not cover the loss of every domain.
