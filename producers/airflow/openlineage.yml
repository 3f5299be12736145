transport:
  # With `kafka`, a task that has called emit_dataset_lineage loses its COMPLETE: the provider forks to send it,
  # and the stock transport's producer does not survive a fork.
  type: lineagewatch_emit.SpoolingKafkaTransport
  topic: openlineage.events
  config:
    bootstrap.servers: localhost:9092
