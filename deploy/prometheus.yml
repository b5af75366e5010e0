global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One target per replica. A replica sums its own processes.
  - job_name: gmat
    dns_sd_configs:
      - names: [api]
        type: A
        port: 8000
        refresh_interval: 15s
