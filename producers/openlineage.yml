# For emitters on openlineage-python: lineagewatch_emit, dbt and art30-emit.
transport:
  type: kafka
  topic: openlineage.events
  config:
    bootstrap.servers: localhost:9092
