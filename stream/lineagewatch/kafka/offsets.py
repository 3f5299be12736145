"""Keeps asking the cluster where the topics end: the yardstick of being caught up."""

import logging
from collections import deque
from dataclasses import dataclass
from threading import Event
from time import monotonic

from confluent_kafka import KafkaError, KafkaException

from lineagewatch.common.errors import UserError
from lineagewatch.kafka import topics
from lineagewatch.kafka.clients import words
from lineagewatch.kafka.cluster import Cluster
from lineagewatch.kafka.connection import Connection

log = logging.getLogger(__name__)

_INTERVAL = 0.25
_INSPECTION_INTERVAL = 60
_UNUSED = {"all": (), "ingest": ("alerts", "history"), "monitor": ("rejected",)}


@dataclass(frozen=True)
class TopicOffsets:
    """The topics as they were no earlier than `taken`, on the monotonic clock."""

    taken: float
    cluster_id: str
    lineage_id: str
    facts_id: str
    alerts_id: str  # empty in a process that only ingests
    lineage: dict[int, range]  # each partition's offsets
    facts: range


class OffsetPoller:
    """`run` has a thread to itself. Any thread may read the attributes."""

    def __init__(self, connection: Connection, stopping: Event, role: str) -> None:
        self._connection = connection
        self._stopping = stopping
        self._cluster = Cluster(connection, patience=3)
        self._wanted = [topic for name, topic in topics.manifest(connection).items() if name not in _UNUSED[role]]
        self._publishes = role != "ingest"
        self._cluster_id: str | None = None
        self._inspected = -float("inf")
        self._warned: set[str] = set()
        self._recent: deque[TopicOffsets] = deque(maxlen=64)
        #: Why the last try failed.
        self.trouble: str | None = f"connecting to Kafka at {connection.brokers}"
        self._troubled_at = monotonic()

    @property
    def latest(self) -> TopicOffsets | None:
        return self._recent[-1] if self._recent else None

    def excused_until(self) -> float:
        """When Kafka last failed to answer. Nobody is stuck for the time before."""
        return monotonic() if self.trouble else self._troubled_at

    def recent(self) -> list[TopicOffsets]:
        """The newest first."""
        return list(self._recent)[::-1]

    def first(self) -> TopicOffsets | None:
        """Wait until the topics are there. None if the service stops first."""
        while not self._recent and not self._stopping.wait(0.02):
            pass
        return self.latest

    def run(self) -> None:
        complained = -float("inf")
        while not self._stopping.is_set():
            try:
                self._recent.append(self._take())
            except KafkaException as error:
                self._cluster_id = None
                self.trouble = f"waiting for Kafka at {self._connection.brokers}: {words(error)}"
                self._troubled_at = monotonic()
                # A topic that was just created has no leader for a moment.
                if monotonic() - complained > 30 and error.args[0].code() < 0:
                    log.warning(self.trouble)
                    complained = monotonic()
            else:
                if self.trouble:
                    log.info("Kafka answers", extra={"brokers": self._connection.brokers})
                self.trouble, complained = None, -float("inf")
            self._stopping.wait(_INTERVAL)

    def _take(self) -> TopicOffsets:
        cluster, lineage, facts = self._cluster, self._connection.lineage_topic, self._connection.facts_topic
        if self._cluster_id is None:
            self._cluster_id = cluster.identify()
        if not self._recent:
            for name in topics.create_missing(cluster, self._wanted):
                log.info("created a topic", extra={"topic": name})
        taken, alerts = monotonic(), self._connection.alerts_topic
        found = cluster.describe([lineage, facts, *[alerts] * self._publishes])
        if self._recent and facts not in found:
            raise UserError(f"the facts topic {facts} was deleted: restore it (see docs/operations.md)")
        if missing := {lineage, facts} - set(found):
            raise KafkaException(KafkaError(KafkaError._UNKNOWN_TOPIC, f"the topic {missing.pop()} does not exist"))
        places = [(lineage, partition) for partition in range(found[lineage].partitions)] + [(facts, 0)]
        starts, ends = cluster.starts(places), cluster.ends(places)
        if taken - self._inspected > _INSPECTION_INTERVAL:
            warnings = set(topics.inspect(cluster, self._publishes))
            for warning in sorted(warnings - self._warned):
                log.warning(warning)
            self._inspected, self._warned = taken, warnings
        spans = [range(starts[place], ends[place]) for place in places]
        ids = found[lineage].id, found[facts].id, found[alerts].id if alerts in found else ""
        return TopicOffsets(taken, self._cluster_id, *ids, dict(enumerate(spans[:-1])), spans[-1])
