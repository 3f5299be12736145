"""The log port's readers, its writer and its election, on Kafka's consumers and producers."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, Message, TopicPartition

from lineagewatch.common.errors import UserError
from lineagewatch.kafka.clients import new_consumer, new_producer, words
from lineagewatch.kafka.connection import Connection, milliseconds, session_refused
from lineagewatch.kafka.port import Committed, Header, LogError, LogRecord, NewRecord, PartitionEnd

log = logging.getLogger(__name__)

_RECORDS_A_POLL = 500
_ELECTION_CONFIG = {
    "heartbeat.interval.ms": 500,
    "partition.assignment.strategy": "cooperative-sticky",  # A replica that joins does not take the lead away.
    "auto.offset.reset": "latest",
}
_WRITER_CONFIG = {
    "retry.backoff.ms": 10,
    # No limit: a refill of the alerts topic is one transaction, however many alerts there have been.
    "queue.buffering.max.messages": 0,
}


@contextmanager
def as_log_errors() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        # librdkafka's own codes are negative, and the broker's are not.
        raise LogError(words(error), broker_answered=error.args[0].code() >= 0) from None
    except BufferError as error:
        raise LogError(words(error)) from None


def to_record(message: Message) -> LogRecord:
    pairs: Any = message.headers() or ()
    _, timestamp = message.timestamp()
    headers = [Header(name, value or b"") for name, value in pairs]
    return LogRecord(message.offset() or 0, message.key(), message.value(), timestamp / 1000, headers)


class KafkaPartitionReader:
    """Implements `port.PartitionReader`."""

    def __init__(self, consumer: Consumer, topic: str, offset: int, patience: float) -> None:
        self._patience = patience
        self._consumer = consumer
        self._topic = topic
        consumer.assign([TopicPartition(topic, 0, offset)])

    def poll(self, seconds: float) -> LogRecord | PartitionEnd | None:
        while (message := self._consumer.poll(seconds)) is not None:
            if not (error := message.error()):
                return to_record(message)
            if error.code() == KafkaError._PARTITION_EOF:
                return PartitionEnd(message.offset() or 0)
            if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED or error.fatal():
                raise UserError(f"cannot read {self._topic}: {words(error)}")
            log.debug("the reader will try again", extra={"topic": self._topic, "error": words(error)})
            seconds = 0
        return None

    @as_log_errors()
    def first_offset(self) -> int:
        first, _ = self._consumer.get_watermark_offsets(TopicPartition(self._topic, 0), 3 * self._patience)
        return first

    @as_log_errors()
    def end_offset(self) -> int:
        _, end = self._consumer.get_watermark_offsets(TopicPartition(self._topic, 0), self._patience)
        return end

    def close(self) -> None:
        self._consumer.close()


class KafkaGroupReader:
    """Implements `port.GroupReader`."""

    def __init__(self, consumer: Consumer, topic: str, patience: float) -> None:
        self._patience = patience
        self._consumer = consumer
        self._topic = topic
        self.is_member = self.is_assigned = self.was_revoked = False

    @as_log_errors()
    def follow(self) -> None:
        self._consumer.assign([TopicPartition(self._topic, 0, OFFSET_BEGINNING)])

    @as_log_errors()
    def join(self) -> None:
        self._consumer.subscribe([self._topic], on_assign=self._assigned, on_revoke=self._revoked)

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        numbers = [partition.partition for partition in partitions]
        consumer.assign([TopicPartition(self._topic, number, OFFSET_BEGINNING) for number in numbers])
        self.is_member = True
        if 0 in numbers:
            self.is_assigned, self.was_revoked = True, False

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.was_revoked = self.is_assigned

    @as_log_errors()
    def poll(self, seconds: float) -> list[LogRecord | PartitionEnd]:
        polled: list[LogRecord | PartitionEnd] = []
        for message in self._consumer.consume(_RECORDS_A_POLL, seconds):
            error = message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if message.partition() == 0:
                polled.append(PartitionEnd(message.offset() or 0) if error else to_record(message))
        return polled

    @as_log_errors()
    def seek(self, offset: int) -> None:
        self._consumer.assign([TopicPartition(self._topic, 0, offset)])  # `seek` fails until fetching has begun.

    @as_log_errors()
    def pause(self) -> None:
        self._consumer.pause([TopicPartition(self._topic, 0)])

    @as_log_errors()
    def resume(self) -> None:
        self._consumer.resume([TopicPartition(self._topic, 0)])

    @as_log_errors()
    def end_offset(self) -> int:
        _, end = self._consumer.get_watermark_offsets(TopicPartition(self._topic, 0), timeout=self._patience)
        return end

    @as_log_errors()
    def committed(self) -> Committed | None:
        [partition] = self._consumer.committed([TopicPartition(self._topic, 0)], timeout=self._patience)
        if partition.error:
            raise KafkaException(partition.error)
        return Committed(partition.offset, partition.metadata or "") if partition.offset >= 0 else None

    @as_log_errors()
    def commit(self, offset: int, note: str) -> None:
        self._consumer.commit(offsets=[TopicPartition(self._topic, 0, offset, note)], asynchronous=False)

    @as_log_errors()
    def close(self) -> None:
        self._consumer.close()


class KafkaWriter:
    """Implements `port.TransactionalWriter`."""

    @as_log_errors()
    def __init__(self, connection: Connection, name: str, topics: Sequence[str]) -> None:
        transactional_id = connection.group(name)
        self._patience = connection.timeouts.patience
        config = {"transactional.id": transactional_id, "transaction.timeout.ms": milliseconds(2 * self._patience)}
        self._producer = new_producer(connection, **config, **_WRITER_CONFIG)
        for topic in topics:
            self._producer.list_topics(topic, self._patience)  # Else the first send waits a second for the metadata.
        try:
            self._producer.init_transactions(self._patience)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
                raise UserError(
                    f"this user may not write the transactional id {transactional_id}: "
                    "see docs/tasks/secure-the-service.md"
                ) from None
            raise

    @as_log_errors()
    def write(self, records: Sequence[NewRecord]) -> None:
        self._producer.begin_transaction()
        for record in records:
            self._producer.produce(record.topic, record.value, record.key, partition=record.partition)
        self._producer.commit_transaction(self._patience)


class GroupElection:
    """Implements `port.Election`: whoever the group assigns the facts to leads. It reads none of them."""

    def __init__(self, connection: Connection, group: str) -> None:
        self._connection, self._group = connection, group
        self._consumer: Consumer | None = None
        self._leading = False

    @as_log_errors()
    def poll(self) -> bool:
        if self._consumer is None:
            session = {"session.timeout.ms": milliseconds(self._connection.timeouts.session)}
            self._consumer = new_consumer(self._connection, self._group, **_ELECTION_CONFIG, **session)
            topics = [self._connection.facts_topic]
            self._consumer.subscribe(topics, on_assign=self._won, on_revoke=self._lost, on_lost=self._lost)
        while message := self._consumer.poll(0):
            if (error := message.error()) and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise UserError(f"cannot join the group {self._connection.group(self._group)}: {words(error)}")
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
