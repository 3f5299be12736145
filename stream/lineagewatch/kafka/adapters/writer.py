"""Writes records to Kafka in transactions."""

from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException

from lineagewatch.common.errors import UserError
from lineagewatch.kafka.adapters.errors import as_log_errors
from lineagewatch.kafka.clients import new_producer
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.port import NewRecord
from lineagewatch.kafka.protocol.timeouts import milliseconds

_CONFIG = {
    "retry.backoff.ms": 10,
    # No limit: a refill of the alerts topic is one transaction, however many alerts there have been.
    "queue.buffering.max.messages": 0,
}


class KafkaWriter:
    """Implements `port.TransactionalWriter`."""

    @as_log_errors()
    def __init__(self, connection: Connection, name: str, topics: Sequence[str]) -> None:
        transactional_id = connection.group(name)
        self._patience = connection.timeouts.patience
        config = {"transactional.id": transactional_id, "transaction.timeout.ms": milliseconds(2 * self._patience)}
        self._producer = new_producer(connection, **config, **_CONFIG)
        for topic in topics:
            self._producer.list_topics(topic, self._patience)  # Else the first send waits a second for the metadata.
        try:
            self._producer.init_transactions(self._patience)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
                raise UserError(
                    f"this user may not write the transactional id {transactional_id}: see docs/security.md"
                ) from None
            raise

    @as_log_errors()
    def write(self, records: Sequence[NewRecord]) -> None:
        self._producer.begin_transaction()
        for record in records:
            if record.partition is None:
                self._producer.produce(record.topic, record.value, record.key)
            else:
                self._producer.produce(record.topic, record.value, record.key, partition=record.partition)
        self._producer.commit_transaction(self._patience)
