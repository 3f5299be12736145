"""The running service: Kafka, Faust and the monitor loop."""
