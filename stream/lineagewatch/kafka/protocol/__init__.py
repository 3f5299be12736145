"""Holds the details of talking to a cluster that both Kafka libraries share: timeouts, tokens and framing."""
