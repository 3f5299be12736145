"""The leader is whoever the monitors' consumer group gives the facts partition."""

from confluent_kafka import OFFSET_END, Consumer, KafkaError, TopicPartition

from lineagewatch.common.errors import UserError
from lineagewatch.kafka.clients import new_consumer, words
from lineagewatch.kafka.connection import Connection

_CONFIG = {
    "session.timeout.ms": 6000,  # The least that a broker allows by default.
    "heartbeat.interval.ms": 500,
    # A replica that joins does not take the lead away.
    "partition.assignment.strategy": "cooperative-sticky",
    "auto.offset.reset": "latest",
}


class Election:
    """It only says who should try. Fencing is what keeps two leaders from writing."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._consumer: Consumer | None = None
        self._leading = False

    def poll(self) -> bool:
        """Stand, if not yet, and return whether this process leads."""
        if self._connection.embedded_broker:
            return True
        if self._consumer is None:
            self._consumer = new_consumer(self._connection, "monitor", **_CONFIG)
            topics = [self._connection.facts_topic]
            self._consumer.subscribe(topics, on_assign=self._won, on_revoke=self._lost, on_lost=self._lost)
        while message := self._consumer.poll(0):
            if (error := message.error()) and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise UserError(f"cannot join the group {self._connection.group('monitor')}: {words(error)}")
        return self._leading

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
