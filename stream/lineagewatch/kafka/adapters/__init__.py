"""Implements the log port, for Kafka and for the demo's embedded broker."""

from lineagewatch.kafka.adapters.broker import KafkaLog
from lineagewatch.kafka.adapters.embedded import EmbeddedLog
from lineagewatch.kafka.connection import Connection


def open_log(connection: Connection) -> KafkaLog:
    """Return the adapter for the connection's kind of broker. It does not connect yet."""
    return EmbeddedLog(connection) if connection.embedded_broker else KafkaLog(connection)
