# Figures read from the database are the same on every replica, hence `max`. Counted ones are summed.
groups:
  - name: gmat-service
    rules:
      - alert: GmatDown
        expr: up{job="gmat"} == 0 or absent(up{job="gmat"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: An API replica does not answer, or none can be found.
      - alert: GmatDatabaseDown
        expr: gmat_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The database does not answer. Loaded models keep scoring until the keys' grace period ends.
      - alert: GmatServerErrors
        expr: |
          sum(rate(gmat_http_requests_total{status=~"5.."}[5m])) / sum(rate(gmat_http_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail with a 5xx status.
      - alert: GmatOverloaded
        expr: |
          sum(rate(gmat_http_requests_total{status="429"}[5m])) / sum(rate(gmat_http_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of requests are refused as busy. Add processes or replicas.
      - alert: GmatSlowScoring
        expr: |
          histogram_quantile(0.99, sum by (le) (
            rate(gmat_http_request_duration_seconds_bucket{route=~".*/(assign|infer)"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The 99th percentile of scoring time is over a second.
      - alert: GmatVersionUnloadable
        expr: |
          sum by (model) (increase(gmat_model_load_failures_total[10m])) > 0
          or sum by (model) (gmat_model_load_failures_total unless gmat_model_load_failures_total offset 10m) > 0
        labels: {severity: critical}
        annotations:
          summary: A version of {{ $labels.model }} can't be loaded. The API's log has the cause.

  - name: gmat-jobs
    rules:
      - alert: GmatNoWorker
        expr: |
          max by (queue) (gmat_workers) == 0
          and on (queue) (gmat_queue_depth > 0 or gmat_workers{queue="default"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker serves the {{ $labels.queue }} queue.
      - alert: GmatQueueStalled
        expr: max by (queue) (gmat_queue_age_seconds) > 1800
        labels: {severity: warning}
        annotations:
          summary: A job has waited over 30 minutes in the {{ $labels.queue }} queue.
      - alert: GmatJobFailed
        expr: max by (model) (increase(gmat_jobs_total{status="failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A job of {{ $labels.model }} failed. `gmat jobs` shows why.

  - name: gmat-models
    rules:
      - alert: GmatNoveltyHigh
        expr: |
          sum by (model) (rate(gmat_novel_rows_total[15m])) / sum by (model) (rate(gmat_assigned_rows_total[15m]))
            > 5 * max by (model) (gmat_false_alarm_rate)
          and sum by (model) (increase(gmat_assigned_rows_total[15m])) > 200
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} flags over five times its false-alarm rate. Something new may have arrived."
      - alert: GmatDrift
        expr: avg by (model) (gmat_drift) > 0.3 and sum by (model) (rate(gmat_assigned_rows_total[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The mix of prototypes in {{ $labels.model }}'s traffic is far from what it learned.
      - alert: GmatVersionHeld
        expr: max by (model) (gmat_version_held) == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The newest version of {{ $labels.model }} is held, and waits for an admin's decision.

  - name: gmat-events
    rules:
      - alert: GmatSomethingHappened
        expr: max by (model, type) (gmat_recent_events{type=~"kind_emerging|kind_surged|incident_opened"}) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.model }} reported {{ $labels.type }} in the last hour. `gmat events` has the details."
      - alert: GmatWebhookBehind
        expr: max by (webhook) (gmat_webhook_delay_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: An event has waited over 15 minutes for webhook {{ $labels.webhook }}. `gmat webhooks deliveries` shows why.
      - alert: GmatWebhookGaveUp
        expr: max by (webhook) (gmat_webhook_failed) > 0
        labels: {severity: warning}
        annotations:
          summary: Webhook {{ $labels.webhook }} has missed events. `gmat webhooks retry` sends them again.
