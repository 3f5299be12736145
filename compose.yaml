# One machine's stack, on loopback. See docs/tasks/run-the-service.md.
x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-ours: &ours
  <<: *service
  build: {context: ., dockerfile: ops/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on:
    kafka: {condition: service_healthy}

x-check: &check
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

services:
  kafka:
    <<: *service
    image: apache/kafka:4.1.2
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: bGluZWFnZXdhdGNoLWRldg
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LISTENERS: STACK://:29092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:29092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # An emitter that came first would get a lineage topic with the broker's small limit on records.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    healthcheck:
      <<: *check
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:29092"]
      interval: 30s
      timeout: 25s

  lineagewatch:
    <<: *ours
    ports: ["127.0.0.1:9480:9480"]
    volumes:
      - lineagewatch:/var/lib/lineagewatch
      # The folder: a mount of the file alone would miss an editor's save.
      - ./ops/policy:/etc/lineagewatch:ro
    environment:
      LINEAGEWATCH_BROKERS: kafka:29092
      LINEAGEWATCH_POLICY: /etc/lineagewatch/${POLICY:-policy.yaml}
      LINEAGEWATCH_ALERTMANAGER: http://alertmanager:9093
      LINEAGEWATCH_EXTERNAL_URL: http://127.0.0.1:9480
      LINEAGEWATCH_TOKEN: ${LINEAGEWATCH_TOKEN:?make one with openssl rand -hex 24, and export it}
      LINEAGEWATCH_WRITE_TOKEN: ${LINEAGEWATCH_WRITE_TOKEN:-}
      # No metric names a dataset, a job or a person.
      LINEAGEWATCH_OPEN_METRICS: "true"
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9480/healthz', timeout=5)"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.external-url=http://127.0.0.1:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["prometheus:/prometheus", "./ops/prometheus:/etc/prometheus:ro"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://127.0.0.1:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["alertmanager:/alertmanager", "./ops/alertmanager:/etc/alertmanager:ro"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    depends_on:
      prometheus: {condition: service_healthy}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./ops/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./ops/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
    environment:
      # Everybody may look, and there is no account to break into.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/lineagewatch.json
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

  demo:
    <<: *ours
    profiles: [demo]
    # Two of its faults read a Delta table and search a database.
    build: {context: ., dockerfile: ops/Dockerfile, args: {EXTRAS: tables}}
    entrypoint: [python, -m, lineagewatch_demo]
    command: [--pause, "60"]
    depends_on:
      lineagewatch: {condition: service_healthy}
    environment:
      OPENLINEAGE__TRANSPORT: '{"type": "kafka", "topic": "openlineage.events", "config": {"bootstrap.servers": "kafka:29092"}}'
      LINEAGEWATCH_EMIT_SPOOL: /tmp/spool

volumes:
  kafka:
  lineagewatch:
  prometheus:
  alertmanager:
  grafana:
