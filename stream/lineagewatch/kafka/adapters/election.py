"""Elects the leader: it is whichever monitor their consumer group assigns the facts partition."""

from confluent_kafka import OFFSET_END, Consumer, KafkaError, TopicPartition

from lineagewatch.common.errors import UserError
from lineagewatch.kafka.adapters.errors import as_log_errors
from lineagewatch.kafka.clients import new_consumer, words
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.protocol.timeouts import milliseconds, session_refused

_CONFIG = {
    "heartbeat.interval.ms": 500,
    # A replica that joins does not take the lead away.
    "partition.assignment.strategy": "cooperative-sticky",
    "auto.offset.reset": "latest",
}


class GroupElection:
    """Implements `port.Election`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._consumer: Consumer | None = None
        self._leading = False

    @as_log_errors()
    def poll(self) -> bool:
        if self._consumer is None:
            session = {"session.timeout.ms": milliseconds(self._connection.timeouts.session)}
            self._consumer = new_consumer(self._connection, "monitor", **_CONFIG, **session)
            topics = [self._connection.facts_topic]
            self._consumer.subscribe(topics, on_assign=self._won, on_revoke=self._lost, on_lost=self._lost)
        while message := self._consumer.poll(0):
            if (error := message.error()) and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise UserError(f"cannot join the group {self._connection.group('monitor')}: {words(error)}")
            if error and error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
                raise UserError(session_refused(self._connection.timeouts))
        return self._leading

    @as_log_errors()
    def resign(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
        self._consumer, self._leading = None, False

    def _won(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in partitions:
            partition.offset = OFFSET_END
            self._leading |= partition.partition == 0
        consumer.incremental_assign(partitions)
        consumer.pause(partitions)

    def _lost(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._leading &= all(partition.partition for partition in partitions)
