apiVersion: 1
providers:
  - name: lineagewatch
    type: file
    options: {path: /etc/grafana/provisioning/dashboards}
