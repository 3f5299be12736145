"""Creates the manifest's missing topics, and finds settings of existing ones that would lose history."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files

import yaml
from confluent_kafka import KafkaException

from lineagewatch.common.errors import UserError
from lineagewatch.kafka.clients import words
from lineagewatch.kafka.cluster import Cluster, PartitionKey, SettingsRefused
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.maintenance import require_finished

log = logging.getLogger(__name__)

_SIZE = "max.message.bytes"
_KEPT_FOR_GOOD = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


@dataclass(frozen=True)
class TopicSpec:
    name: str
    partitions: int
    config: dict[str, str]


def manifest(connection: Connection) -> dict[str, TopicSpec]:
    """Return the topics by role: lineage, facts, alerts, history, rejected."""
    topics = yaml.safe_load((files("lineagewatch_topics") / "manifest.yaml").read_text())["topics"]
    return {
        role: TopicSpec(connection.topic(role), topic["partitions"], {k: str(v) for k, v in topic["config"].items()})
        for role, topic in topics.items()
    }


@contextmanager
def reach(connection: Connection) -> Iterator[Cluster]:
    """Connect to the cluster for a command, which fails rather than wait for a cluster that is away."""
    try:
        cluster = Cluster(connection, patience=connection.timeouts.connect)
        cluster.identify()
        yield cluster
    except KafkaException as error:
        raise UserError(f"cannot reach Kafka at {connection.brokers}: {words(error)}") from None


def require(connection: Connection, topic: str) -> None:
    """Raise UserError unless one of the estate's own topics exists, and is whole."""
    with reach(connection) as cluster:
        require_finished(cluster)
        if not cluster.describe([topic]):
            raise UserError(f"the topic {topic} does not exist: check --topic-prefix")


def create_missing(cluster: Cluster, wanted: list[TopicSpec], warn: Callable[[str], None] = log.warning) -> list[str]:
    """Create the topics that are missing, wait until the cluster lists them, and return their names.

    One whose records the cluster finds too large gets the largest size that it allows, and `warn` is told.
    """
    existing = cluster.describe(topic.name for topic in wanted)
    missing = [topic for topic in wanted if topic.name not in existing]
    for topic in missing:
        try:
            cluster.create(topic.name, topic.partitions, topic.config)
        except SettingsRefused:
            if _SIZE not in topic.config:
                raise
            size = _create_smaller(cluster, topic)
            limit = f"at most {size:,} bytes" if size else "the cluster's default size"
            warn(
                f"{topic.name} takes records of {limit}, since the cluster does not allow "
                f"{int(topic.config[_SIZE]):,}. Kafka will refuse a larger one: see docs/tasks/use-managed-kafka.md"
            )
    cluster.wait_until_listed(names := [topic.name for topic in missing])
    return names


def _create_smaller(cluster: Cluster, topic: TopicSpec) -> int | None:
    """Create the topic with the largest size of record that is allowed, and return it. None is the cluster's default.

    The size is found by trials, since each service words its refusal differently and not all name their limit.
    """
    others = {key: value for key, value in topic.config.items() if key != _SIZE}

    def is_refused(size: int) -> bool:
        try:
            cluster.create(topic.name, topic.partitions, {**others, _SIZE: str(size)}, trial=True)
        except SettingsRefused:
            return True
        return False

    cluster.create(topic.name, topic.partitions, others, trial=True)  # Raises if the size is not the cause.
    if size := bisect_left(range(1, int(topic.config[_SIZE])), True, key=is_refused):
        with suppress(SettingsRefused):  # A service may apply its rules only to a real creation.
            cluster.create(topic.name, topic.partitions, {**others, _SIZE: str(size)})
            return size
    cluster.create(topic.name, topic.partitions, others)
    return None


def inspect(cluster: Cluster, publishes: bool = True) -> list[str]:
    """Return warnings about the topics as they are. Raises UserError where the facts would be lost."""
    connection = cluster.connection
    warnings = _facts_partitions(cluster)
    facts = connection.facts_topic
    [start] = cluster.starts([PartitionKey(facts, 0)]).values()
    if start and publishes and not connection.archive:
        warnings.append(
            f"{facts} has lost its records before offset {start}: a rebuilt replica will have a gap, "
            "unless `archive` names a place that has them"
        )
    copies, brokers = cluster.replication(facts)
    if copies == 1 < brokers:
        warnings.append(
            f"{facts} is kept on only one of {brokers} brokers, and the history would go with its disk: "
            "add replicas with kafka-reassign-partitions.sh"
        )
    if (config := cluster.config(facts)) is None:
        return [*warnings, f"cannot check that {facts} is kept for good: this user lacks DescribeConfigs on it"]
    if problem := _differences(connection, facts, config, _KEPT_FOR_GOOD):
        raise UserError(f"the facts topic would lose history: {problem}")
    if problem := _differences(connection, facts, config, {"unclean.leader.election.enable": "false"}):
        warnings.append(f"a broker that lacks the newest facts could take over: {problem}")
    if "compact" in (cluster.config(connection.lineage_topic) or {}).get("cleanup.policy", ""):
        warnings.append(f"{connection.lineage_topic} is compacted: events that share a key can vanish unread")
    return warnings + _inspect_alerts(cluster) if publishes else warnings


def _inspect_alerts(cluster: Cluster) -> list[str]:
    connection, warnings = cluster.connection, []
    alerts, history = connection.alerts_topic, connection.history_topic
    if problem := _differences(connection, history, cluster.config(history), _KEPT_FOR_GOOD):
        warnings.append(f"the history of alerts will not be whole: {problem}")
    config = cluster.config(alerts)
    if _differences(connection, alerts, config, _KEPT_FOR_GOOD) and (
        problem := _differences(connection, alerts, config, {"cleanup.policy": "compact"})
    ):
        warnings.append(f"alerts whose records expire will be announced again: {problem}")
    return warnings


def _differences(connection: Connection, name: str, config: dict[str, str] | None, needed: dict[str, str]) -> str:
    wrong = {key: value for key, value in needed.items() if config and config.get(key, value) != value}
    if not config or not wrong:
        return ""
    return (
        f"{name} has {', '.join(f'{key}={config[key]}' for key in wrong)}. Mend it with: kafka-configs.sh "
        f"--bootstrap-server {connection.brokers} --alter --topic {name} "
        f"--add-config {','.join(f'{key}={value}' for key, value in wrong.items())}"
    )


def _facts_partitions(cluster: Cluster) -> list[str]:
    name = cluster.connection.facts_topic
    topic = cluster.describe([name]).get(name)
    if not topic or topic.partitions == 1:
        return []
    ends = cluster.ends(PartitionKey(name, number) for number in range(topic.partitions))
    first, *others = (ends[key] for key in sorted(ends))
    problem = f"{name} has {topic.partitions} partitions, and the facts must be one ordered log"
    if any(others):
        raise UserError(
            f"{problem}: records outside partition 0 would be lost. Copy them into a topic with 1 partition"
        )
    if not first:
        raise UserError(f"{problem}: it is empty, so delete it and create it with 1 partition")
    # Kafka cannot take partitions away, and nothing has been lost.
    return [f"{problem}: only partition 0 is used"]
