# For every emitter on openlineage-python: lineagewatch_emit, dbt, Airflow and art30-emit.
transport:
  type: kafka
  topic: openlineage.events
  config:
    bootstrap.servers: localhost:9092
