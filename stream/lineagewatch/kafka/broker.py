"""Implements the log port on a Kafka cluster, and on the demo's embedded broker."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from lineagewatch.common.errors import UserError
from lineagewatch.kafka import clients, maintenance, topics
from lineagewatch.kafka.cluster import Cluster, PartitionKey, Topic
from lineagewatch.kafka.connection import Connection, milliseconds
from lineagewatch.kafka.port import (
    Election,
    GroupReader,
    LogRecord,
    NewRecord,
    OffsetSource,
    PartitionReader,
    TopicOffsets,
    TransactionalWriter,
)
from lineagewatch.kafka.records import (
    GroupElection,
    KafkaGroupReader,
    KafkaPartitionReader,
    KafkaWriter,
    as_log_errors,
    to_record,
)

log = logging.getLogger(__name__)

_INSPECTION_INTERVAL = 60
_UNUSED_TOPICS = {"all": (), "ingest": ("alerts", "history"), "monitor": ("rejected",)}

_LARGE_BYTES = 2**20
# A receiver's takeover is less urgent than the leader's, and repeats a notification.
_LEAST_RECEIVER_SESSION = 10

# The embedded broker answers a fetch only once this has passed, even if records have arrived.
_FETCH_WAIT_MS = 20


class ClusterOffsets:
    """Implements `port.OffsetSource`."""

    def __init__(self, cluster: Cluster, role: str) -> None:
        self._cluster = cluster
        manifest = topics.manifest(cluster.connection)
        self._wanted = [topic for name, topic in manifest.items() if name not in _UNUSED_TOPICS[role]]
        self._publishes = role != "ingest"
        self._cluster_id: str | None = None
        self._has_answered = False
        self._facts_id = ""
        self._inspected = -float("inf")
        self._warned: set[str] = set()

    @as_log_errors()
    def take(self, now: float) -> TopicOffsets:
        # After a failure it is asked again, since another cluster may answer at the same address.
        cluster_id, self._cluster_id = self._cluster_id, None
        if cluster_id is None:
            cluster_id = self._cluster.identify()
        if not self._has_answered:
            for name in topics.create_missing(self._cluster, self._wanted):
                log.info("created a topic", extra={"topic": name})
        offsets = self._ask(now, cluster_id)
        if offsets.facts_id != self._facts_id:  # at the start, and if a restore or a redaction has begun since
            self._require_finished()
            self._facts_id = offsets.facts_id
        if now - self._inspected > _INSPECTION_INTERVAL:
            warnings = set(self._warnings())
            for warning in sorted(warnings - self._warned):
                log.warning(warning)
            self._inspected, self._warned = now, warnings
        self._cluster_id, self._has_answered = cluster_id, True
        return offsets

    def _ask(self, now: float, cluster_id: str) -> TopicOffsets:
        cluster, connection = self._cluster, self._cluster.connection
        lineage, facts, alerts = connection.lineage_topic, connection.facts_topic, connection.alerts_topic
        history = connection.history_topic
        found = cluster.describe([lineage, facts, alerts, history] if self._publishes else [lineage, facts])
        if self._has_answered and facts not in found:
            raise UserError(f"the facts topic {facts} was deleted: restore it (see docs/tasks/back-up-and-archive.md)")
        if missing := {lineage, facts} - set(found):
            raise KafkaException(KafkaError(KafkaError._UNKNOWN_TOPIC, f"the topic {missing.pop()} does not exist"))
        of_lineage = [PartitionKey(lineage, number) for number in range(found[lineage].partitions)]
        of_facts = PartitionKey(facts, 0)
        starts, ends = cluster.starts([*of_lineage, of_facts]), cluster.ends([*of_lineage, of_facts])
        return TopicOffsets(
            taken=now,
            cluster_id=cluster_id,
            lineage_id=found[lineage].id,
            facts_id=found[facts].id,
            alerts_id=found[alerts].id if alerts in found else "",
            history_id=found[history].id if history in found else "",
            lineage={key.partition: range(starts[key], ends[key]) for key in of_lineage},
            facts=range(starts[of_facts], ends[of_facts]),
        )

    def _warnings(self) -> list[str]:
        return topics.inspect(self._cluster, self._publishes)

    def _require_finished(self) -> None:
        maintenance.require_finished(self._cluster)


class KafkaLog:
    """Implements `port.Log` with confluent-kafka."""

    #: How long the broker may hold back the answer to ingest's fetch. None keeps aiokafka's default.
    ingest_fetch_wait_ms: ClassVar[int | None] = None
    _consumer_config: ClassVar[Mapping[str, Any]] = {}
    _checks_crcs: ClassVar[bool] = True
    _writer_type: ClassVar[type[KafkaWriter]] = KafkaWriter

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def cluster(self, patience: float | None = None) -> Cluster:
        return Cluster(self.connection, patience)

    def append(self, topic: str, value: bytes, partition: int = -1) -> int:
        producer = self._patient_producer if len(value) > _LARGE_BYTES else self._producer
        return clients.append(producer, topic, value, partition=partition)

    def read_all(self, topic: str) -> Iterator[LogRecord]:
        return map(to_record, clients.read_topic(self.connection, topic, **self._consumer_config))

    def partition_reader(self, topic: str, offset: int) -> PartitionReader:
        consumer = self._consumer("reader", {"check.crcs": self._checks_crcs})
        return KafkaPartitionReader(consumer, topic, offset, self.connection.timeouts.patience)

    def group_reader(self, topic: str, group: str) -> GroupReader:
        session = max(_LEAST_RECEIVER_SESSION, self.connection.timeouts.session)
        consumer = self._consumer(group, {"session.timeout.ms": milliseconds(session)})
        return KafkaGroupReader(consumer, topic, self.connection.timeouts.patience)

    def transactional_writer(self, name: str, topics: Sequence[str]) -> TransactionalWriter:
        return self._writer_type(self.connection, name, topics)

    def election(self, group: str = "monitor") -> Election:
        return GroupElection(self.connection, group)

    @as_log_errors()
    def topic_id(self, topic: str) -> str:
        if not (found := self.cluster().describe([topic])):
            raise UserError(f"the topic {topic} does not exist")
        return found[topic].id

    @as_log_errors()
    def drop_before(self, topic: str, offset: int) -> None:
        self.cluster().drop_before(topic, offset)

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


class _EmbeddedCluster(Cluster):
    def describe(self, names: Iterable[str]) -> dict[str, Topic]:
        """Describe the topics, and thereby create them: it has no other way to, and gives them no ids."""
        listed = {name: self._admin.list_topics(name, self._patience).topics[name] for name in names}
        return {name: Topic("embedded", len(topic.partitions)) for name, topic in listed.items()}

    def may_read(self, name: str) -> bool:
        return True  # It names no rights.

    def has_readable_records(self, name: str) -> bool:
        return False  # Nothing in it is ever redacted.


class _EmbeddedOffsets(ClusterOffsets):
    def _warnings(self) -> list[str]:
        return []  # Its topics have no settings to get wrong.

    def _require_finished(self) -> None:
        pass  # Nothing is restored into it, and asking for a mark would create one.


class _EmbeddedWriter(KafkaWriter):
    def write(self, records: Sequence[NewRecord]) -> None:
        # Its topics have four partitions, whatever the manifest says.
        super().write([record._replace(partition=0) for record in records])


class _Unopposed:
    def poll(self) -> bool:
        return True

    def resign(self) -> None:
        pass


class EmbeddedLog(KafkaLog):
    """Implements `port.Log` for a single monitor on the demo's broker, which is librdkafka's mock cluster.

    That speaks Kafka's protocol, so this holds only what it does differently.
    """

    ingest_fetch_wait_ms = _FETCH_WAIT_MS
    _consumer_config: ClassVar[Mapping[str, Any]] = {"fetch.wait.max.ms": _FETCH_WAIT_MS}
    _checks_crcs = False  # Its transaction markers have none, and a reader would never get past the first.
    _writer_type = _EmbeddedWriter

    def cluster(self, patience: float | None = None) -> Cluster:
        return _EmbeddedCluster(self.connection, patience, **{"allow.auto.create.topics": True})

    def election(self, group: str = "monitor") -> Election:
        return _Unopposed()

    def offset_source(self, role: str) -> OffsetSource:
        return _EmbeddedOffsets(self.cluster(self.connection.timeouts.poll), role)


def open_log(connection: Connection) -> KafkaLog:
    """Return the adapter for the connection's kind of broker. It does not connect yet."""
    return EmbeddedLog(connection) if connection.embedded_broker else KafkaLog(connection)
