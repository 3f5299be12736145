global:
  scrape_interval: 15s
  evaluation_interval: 15s
  external_labels:
    # Where people reach the monitor. The rules link to its runbooks.
    monitor_url: http://127.0.0.1:9480

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  # One job for each estate, with a name that starts with "lineagewatch", and every process of it as a target.
  - job_name: lineagewatch
    # Unless LINEAGEWATCH_OPEN_METRICS is set, a monitor with a token wants it here too:
    # authorization: {credentials_file: /run/secrets/lineagewatch_token}
    static_configs:
      - targets: [lineagewatch:9480]
