# Prometheus can load this file as it is. The chart wraps it in a PrometheusRule.
groups:
- name: tollgate
  rules:
  - alert: TollgateWebhookDown
    expr: absent(tollgate_webhook_ready == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of Tollgate is ready.
      description: New pods get no placement, or are refused under failurePolicy Fail. Look at the controller's pods and logs.
  - alert: TollgateWebhookFailing
    expr: sum by (webhook) (rate(tollgate_admission_requests_total{result="error"}[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Tollgate's {{ $labels.webhook }} webhook keeps failing.
      description: The controller's log has each cause, under "Could not answer an admission request".
  - alert: TollgateWebhookUnreachable
    expr: >-
      sum by (name) (rate(apiserver_admission_webhook_fail_open_count{name=~".+[.]tollgate[.]dev"}[5m])) > 0 or
      sum by (name) (rate(apiserver_admission_webhook_rejection_count{name=~".+[.]tollgate[.]dev",error_type="calling_webhook_error"}[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The API server's calls to {{ $labels.name }} keep failing.
      description: If the replicas are ready, check that firewalls and network policies let the API server reach their webhook port.
  - alert: TollgateNoLeader
    expr: absent(leader_election_master_status{name="tollgate-controller"} == 1)
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: No replica of Tollgate is the leader.
      description: No gated node is released and no Pending pod is healed. Look at the Lease tollgate-controller and the logs.
  - alert: TollgateGateStuck
    expr: max by (gate) (tollgate_gate_nodes{state="stuck"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Gate {{ $labels.gate }} holds {{ $value }} nodes past its timeout.
      description: kubectl describe nodegate {{ $labels.gate }} names the nodes and the checks that fail.
  - alert: TollgateRelocationStalled
    # The types that are left out end by themselves.
    expr: max by (relocation, type) (tollgate_relocation_stuck_pods{type!~"Job|Rollout|NotReady|Terminating"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Relocation {{ $labels.relocation }} cannot move {{ $value }} pods ({{ $labels.type }}).
      description: kubectl describe relocation {{ $labels.relocation }} names the pods, each with its reason and remedy.
  - alert: TollgateRelocationNoProgress
    # Some pod remains that neither waits for its Job nor raises the alert above, and no move has been completed.
    expr: >-
      max by (relocation) (tollgate_relocation_remaining_pods)
      > (sum by (relocation) (max by (relocation, type) (tollgate_relocation_stuck_pods{type!~"Rollout|NotReady|Terminating"}))
      or 0 * max by (relocation) (tollgate_relocation_remaining_pods))
      unless sum by (relocation) (increase(tollgate_relocation_moves_total{result="completed"}[15m])) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Relocation {{ $labels.relocation }} has moved no pod for an hour, and {{ $value }} remain.
      description: kubectl describe relocation {{ $labels.relocation }} says whether it is paused, and what its pods wait for.
  - alert: TollgatePodsMissedPlacement
    expr: max(tollgate_missed_pods{cause="not_applied"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} pods lack their placement, because the webhook did not answer when they were created."
      description: kubectl tollgate status -A lists them, with the commands that replace them.
  - alert: TollgatePodPatchesFailing
    expr: sum(increase(tollgate_pod_patch_failures_total[10m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Tollgate cannot give some pods their tolerations, so they stay Pending or are open to eviction.
      description: kubectl tollgate status names the pods and the cause.
  - alert: TollgateCertificateExpiring
    expr: min(tollgate_certificate_expiration_timestamp_seconds > 0) - time() < 7 * 86400
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Tollgate's certificate expires in {{ $value | humanizeDuration }}.
      description: Renewal is overdue. Look at the controller's log or, with cert-manager, at the Certificate tollgate-webhook.
