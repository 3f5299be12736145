"""Asks a Kafka cluster where the topics end, and now and then whether their settings are safe."""

import logging

from confluent_kafka import KafkaError, KafkaException

from lineagewatch.common.errors import UserError
from lineagewatch.kafka import topics
from lineagewatch.kafka.adapters.errors import as_log_errors
from lineagewatch.kafka.cluster import Cluster, PartitionKey
from lineagewatch.kafka.port import TopicOffsets

log = logging.getLogger(__name__)

_INSPECTION_INTERVAL = 60
_UNUSED_TOPICS = {"all": (), "ingest": ("alerts", "history"), "monitor": ("rejected",)}


class ClusterOffsets:
    """Implements `port.OffsetSource`."""

    def __init__(self, cluster: Cluster, role: str) -> None:
        self._cluster = cluster
        manifest = topics.manifest(cluster.connection)
        self._wanted = [topic for name, topic in manifest.items() if name not in _UNUSED_TOPICS[role]]
        self._publishes = role != "ingest"
        self._cluster_id: str | None = None
        self._has_answered = False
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
        found = cluster.describe([lineage, facts, alerts] if self._publishes else [lineage, facts])
        if self._has_answered and facts not in found:
            raise UserError(f"the facts topic {facts} was deleted: restore it (see docs/operations.md)")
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
            lineage={key.partition: range(starts[key], ends[key]) for key in of_lineage},
            facts=range(starts[of_facts], ends[of_facts]),
        )

    def _warnings(self) -> list[str]:
        return topics.inspect(self._cluster, self._publishes)
