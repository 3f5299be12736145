"""Implements the log port on a Kafka cluster."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from confluent_kafka import Consumer, Producer

from lineagewatch.kafka import clients
from lineagewatch.kafka.adapters.election import GroupElection
from lineagewatch.kafka.adapters.offset_source import ClusterOffsets
from lineagewatch.kafka.adapters.readers import KafkaGroupReader, KafkaPartitionReader, to_record
from lineagewatch.kafka.adapters.writer import KafkaWriter
from lineagewatch.kafka.cluster import Cluster
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.port import Election, GroupReader, LogRecord, OffsetSource, PartitionReader, TransactionalWriter
from lineagewatch.kafka.protocol.timeouts import milliseconds

_LARGE_BYTES = 2**20
# A receiver's takeover is less urgent than the leader's, and repeats a notification.
_LEAST_RECEIVER_SESSION = 10


class KafkaLog:
    """Implements `port.Log` with confluent-kafka."""

    #: How long the broker may hold back the answer to ingest's fetch. None keeps Faust's default.
    ingest_fetch_wait_ms: ClassVar[int | None] = None
    _consumer_config: ClassVar[Mapping[str, Any]] = {}
    _writer_type: ClassVar[type[KafkaWriter]] = KafkaWriter

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def cluster(self, patience: float | None = None) -> Cluster:
        return Cluster(self.connection, patience)

    def append(self, topic: str, value: bytes, partition: int | None = None) -> int:
        fields = {} if partition is None else {"partition": partition}
        producer = self._patient_producer if len(value) > _LARGE_BYTES else self._producer
        return clients.append(producer, topic, value, **fields)

    def read_all(self, topic: str) -> Iterator[LogRecord]:
        return map(to_record, clients.read_topic(self.connection, topic, **self._consumer_config))

    def partition_reader(self, topic: str, offset: int) -> PartitionReader:
        consumer = self._consumer("reader", {"check.crcs": True})
        return KafkaPartitionReader(consumer, topic, offset, self.connection.timeouts.patience)

    def group_reader(self, topic: str, group: str) -> GroupReader:
        session = max(_LEAST_RECEIVER_SESSION, self.connection.timeouts.session)
        consumer = self._consumer(group, {"session.timeout.ms": milliseconds(session)})
        return KafkaGroupReader(consumer, topic, self.connection.timeouts.patience)

    def transactional_writer(self, name: str, topics: Sequence[str]) -> TransactionalWriter:
        return self._writer_type(self.connection, name, topics)

    def election(self) -> Election:
        return GroupElection(self.connection)

    def offset_source(self, role: str) -> OffsetSource:
        return ClusterOffsets(self.cluster(self.connection.timeouts.poll), role)

    @cached_property
    def _producer(self) -> Producer:
        return clients.new_producer(self.connection)

    @cached_property
    def _patient_producer(self) -> Producer:
        """Takes what may be long on its way, so that it neither times out nor holds up the small records."""
        return clients.new_producer(self.connection.for_transfers())

    def _consumer(self, group: str, config: Mapping[str, Any]) -> Consumer:
        config = {"enable.partition.eof": True, **self._consumer_config, **config}
        return clients.new_consumer(self.connection, group, **config)
