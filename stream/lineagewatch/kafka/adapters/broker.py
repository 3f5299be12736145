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

#: How long a question about offsets may take, in seconds. It is asked again at once.
POLL_PATIENCE = 3


class KafkaLog:
    """Implements `port.Log` with confluent-kafka."""

    #: How long the broker may hold back the answer to ingest's fetch. None keeps Faust's default.
    ingest_fetch_wait_ms: ClassVar[int | None] = None
    _consumer_config: ClassVar[Mapping[str, Any]] = {}
    _writer_type: ClassVar[type[KafkaWriter]] = KafkaWriter

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def cluster(self, patience: float = clients.PATIENCE) -> Cluster:
        return Cluster(self.connection, patience)

    def append(self, topic: str, value: bytes, partition: int | None = None) -> int:
        fields = {} if partition is None else {"partition": partition}
        return clients.append(self._producer, topic, value, **fields)

    def read_all(self, topic: str) -> Iterator[LogRecord]:
        return map(to_record, clients.read_topic(self.connection, topic, **self._consumer_config))

    def partition_reader(self, topic: str, offset: int) -> PartitionReader:
        return KafkaPartitionReader(self._consumer("reader", {"check.crcs": True}), topic, offset)

    def group_reader(self, topic: str, group: str) -> GroupReader:
        return KafkaGroupReader(self._consumer(group, {"session.timeout.ms": 10_000}), topic)

    def transactional_writer(self, name: str, topics: Sequence[str]) -> TransactionalWriter:
        return self._writer_type(self.connection, name, topics)

    def election(self) -> Election:
        return GroupElection(self.connection)

    def offset_source(self, role: str) -> OffsetSource:
        return ClusterOffsets(self.cluster(POLL_PATIENCE), role)

    @cached_property
    def _producer(self) -> Producer:
        return clients.new_producer(self.connection)

    def _consumer(self, group: str, config: Mapping[str, Any]) -> Consumer:
        config = {"enable.partition.eof": True, **self._consumer_config, **config}
        return clients.new_consumer(self.connection, group, **config)
