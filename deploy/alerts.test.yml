# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a replica stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="gmat",instance="a"}', values: 1x5 0x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: GmatDown, exp_alerts: []}
      - eval_time: 9m
        alertname: GmatDown
        exp_alerts:
          - exp_labels: {severity: critical, job: gmat, instance: a}
            exp_annotations:
              summary: An API replica does not answer, or none can be found.

  - name: no replica can be found
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: GmatDown
        exp_alerts:
          - exp_labels: {severity: critical, job: gmat}
            exp_annotations:
              summary: An API replica does not answer, or none can be found.

  - name: the database goes away
    interval: 1m
    input_series:
      - {series: 'gmat_database_up', values: 1x5 0x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: GmatDatabaseDown, exp_alerts: []}
      - eval_time: 8m
        alertname: GmatDatabaseDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The database does not answer. Loaded models keep scoring until the keys' grace period ends.

  - name: failures and refusals rise from rare to common
    interval: 1m
    input_series:
      - {series: 'gmat_http_requests_total{status="200"}', values: 0+1000x40}
      - {series: 'gmat_http_requests_total{status="503"}', values: 0+1x20 70+50x19}
      - {series: 'gmat_http_requests_total{status="429"}', values: 0+1x20 70+50x19}
    alert_rule_test:
      - {eval_time: 20m, alertname: GmatServerErrors, exp_alerts: []}
      - {eval_time: 20m, alertname: GmatOverloaded, exp_alerts: []}
      - eval_time: 35m
        alertname: GmatServerErrors
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Over 1% of requests fail with a 5xx status.
      - eval_time: 35m
        alertname: GmatOverloaded
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 1% of requests are refused as busy. Add processes or replicas.

  - name: scoring slows down
    interval: 1m
    input_series:
      - {series: 'gmat_http_request_duration_seconds_bucket{route="/v1/models/{name}/assign",le="1.0"}', values: 0+100x20 2050+50x19}
      - {series: 'gmat_http_request_duration_seconds_bucket{route="/v1/models/{name}/assign",le="2.5"}', values: 0+100x40}
      - {series: 'gmat_http_request_duration_seconds_bucket{route="/v1/models/{name}/assign",le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: GmatSlowScoring, exp_alerts: []}
      - eval_time: 38m
        alertname: GmatSlowScoring
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The 99th percentile of scoring time is over a second.

  - name: a version fails to load once, in a series that is new
    interval: 1m
    input_series:
      - {series: 'gmat_model_load_failures_total{model="m"}', values: _x5 1x30}
    alert_rule_test:
      - {eval_time: 3m, alertname: GmatVersionUnloadable, exp_alerts: []}
      - eval_time: 7m
        alertname: GmatVersionUnloadable
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations:
              summary: A version of m can't be loaded. The API's log has the cause.
      - {eval_time: 25m, alertname: GmatVersionUnloadable, exp_alerts: []}

  - name: a GPU worker is missed only once a job needs one
    interval: 1m
    input_series:
      - {series: 'gmat_workers{queue="default"}', values: 1x50}
      - {series: 'gmat_workers{queue="gpu"}', values: 0x50}
      - {series: 'gmat_queue_depth{queue="gpu"}', values: 0x9 1x40}
      - {series: 'gmat_queue_age_seconds{queue="gpu"}', values: 0x9 0+60x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: GmatNoWorker, exp_alerts: []}
      - eval_time: 14m
        alertname: GmatNoWorker
        exp_alerts:
          - exp_labels: {severity: critical, queue: gpu}
            exp_annotations:
              summary: No worker serves the gpu queue.
      - {eval_time: 30m, alertname: GmatQueueStalled, exp_alerts: []}
      - eval_time: 45m
        alertname: GmatQueueStalled
        exp_alerts:
          - exp_labels: {severity: warning, queue: gpu}
            exp_annotations:
              summary: A job has waited over 30 minutes in the gpu queue.

  - name: the default worker is missed even when idle
    interval: 1m
    input_series:
      - {series: 'gmat_workers{queue="default"}', values: 0x10}
      - {series: 'gmat_queue_depth{queue="default"}', values: 0x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: GmatNoWorker
        exp_alerts:
          - exp_labels: {severity: critical, queue: default}
            exp_annotations:
              summary: No worker serves the default queue.

  - name: one failed job, seen by two replicas, is one alert
    interval: 1m
    input_series:
      - {series: 'gmat_jobs_total{model="m",status="failed",instance="a"}', values: 0x5 1x50}
      - {series: 'gmat_jobs_total{model="m",status="failed",instance="b"}', values: 0x5 1x50}
    alert_rule_test:
      - {eval_time: 4m, alertname: GmatJobFailed, exp_alerts: []}
      - eval_time: 8m
        alertname: GmatJobFailed
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: A job of m failed. `gmat jobs` shows why.
      - {eval_time: 50m, alertname: GmatJobFailed, exp_alerts: []}

  - name: novelty is judged against each model's own rate, given enough rows
    interval: 1m
    input_series:
      - {series: 'gmat_false_alarm_rate{model="m"}', values: 0.01x40}
      - {series: 'gmat_assigned_rows_total{model="m"}', values: 0+100x40}
      - {series: 'gmat_novel_rows_total{model="m"}', values: 0+10x40}
      - {series: 'gmat_false_alarm_rate{model="lax"}', values: 0.1x40}
      - {series: 'gmat_assigned_rows_total{model="lax"}', values: 0+100x40}
      - {series: 'gmat_novel_rows_total{model="lax"}', values: 0+10x40}
      - {series: 'gmat_false_alarm_rate{model="quiet"}', values: 0.01x40}
      - {series: 'gmat_assigned_rows_total{model="quiet"}', values: 0+1x40}
      - {series: 'gmat_novel_rows_total{model="quiet"}', values: 0+1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: GmatNoveltyHigh
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: m flags over five times its false-alarm rate. Something new may have arrived.

  - name: drift counts only while there is traffic
    interval: 1m
    input_series:
      - {series: 'gmat_drift{model="m"}', values: 0.05x10 0.5x50}
      - {series: 'gmat_assigned_rows_total{model="m"}', values: 0+100x60}
      - {series: 'gmat_drift{model="idle"}', values: 0.5x60}
      - {series: 'gmat_assigned_rows_total{model="idle"}', values: 500x60}
    alert_rule_test:
      - {eval_time: 35m, alertname: GmatDrift, exp_alerts: []}
      - eval_time: 45m
        alertname: GmatDrift
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: The mix of prototypes in m's traffic is far from what it learned.

  - name: a held version waits
    interval: 1m
    input_series:
      - {series: 'gmat_version_held{model="m"}', values: 0x5 1x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: GmatVersionHeld, exp_alerts: []}
      - eval_time: 25m
        alertname: GmatVersionHeld
        exp_alerts:
          - exp_labels: {severity: info, model: m}
            exp_annotations:
              summary: The newest version of m is held, and waits for an admin's decision.

  - name: a kind surges and another fades, as two replicas report
    interval: 1m
    input_series:
      - {series: 'gmat_recent_events{model="m",type="kind_surged",instance="a"}', values: _x5 1x60 stale}
      - {series: 'gmat_recent_events{model="m",type="kind_surged",instance="b"}', values: _x5 1x60 stale}
      - {series: 'gmat_recent_events{model="m",type="kind_faded",instance="a"}', values: 1x80}
    alert_rule_test:
      - {eval_time: 3m, alertname: GmatSomethingHappened, exp_alerts: []}
      - eval_time: 6m
        alertname: GmatSomethingHappened
        exp_alerts:
          - exp_labels: {severity: info, model: m, type: kind_surged}
            exp_annotations:
              summary: m reported kind_surged in the last hour. `gmat events` has the details.
      - {eval_time: 70m, alertname: GmatSomethingHappened, exp_alerts: []}

  - name: a receiver stays down
    interval: 1m
    input_series:
      - {series: 'gmat_webhook_delay_seconds{webhook="w"}', values: 0+60x20 0x10}
      - {series: 'gmat_webhook_failed{webhook="w"}', values: 0x20 1x10}
    alert_rule_test:
      - {eval_time: 14m, alertname: GmatWebhookBehind, exp_alerts: []}
      - eval_time: 17m
        alertname: GmatWebhookBehind
        exp_alerts:
          - exp_labels: {severity: warning, webhook: w}
            exp_annotations:
              summary: An event has waited over 15 minutes for webhook w. `gmat webhooks deliveries` shows why.
      - {eval_time: 17m, alertname: GmatWebhookGaveUp, exp_alerts: []}
      - eval_time: 22m
        alertname: GmatWebhookGaveUp
        exp_alerts:
          - exp_labels: {severity: warning, webhook: w}
            exp_annotations:
              summary: Webhook w has missed events. `gmat webhooks retry` sends them again.
