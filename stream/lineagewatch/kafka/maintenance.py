"""Marks an estate while a restore or a redaction fills its topics, so that nothing starts on half of them.

The mark is both an empty topic and a consumer group, named PREFIX.unfinished-JOB. The topic never expires, but a
process with the least ACLs cannot see it. Every process can see the group, but Kafka forgets that after some days.
"""

from typing import Literal

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from lineagewatch.common.errors import UserError
from lineagewatch.kafka.cluster import Cluster, PartitionKey

Job = Literal["restore", "redaction"]

_TO_FINISH: dict[Job, str] = {
    "restore": "give `lineagewatch topics restore` again",
    "redaction": "give `lineagewatch redact --yes` again, with the same --work-dir",
}


def mark(cluster: Cluster, job: Job) -> None:
    connection, topic = cluster.connection, cluster.connection.topic(_name(job))
    cluster.create(topic, 1, {})
    cluster.wait_until_listed([topic])
    if cluster.describe([connection.lineage_topic]):  # Every process may describe that one.
        cluster.commit(_name(job), [TopicPartition(connection.lineage_topic, 0, 0)])


def unmark(cluster: Cluster, job: Job) -> None:
    cluster.forget_group(_name(job))
    cluster.delete(cluster.connection.topic(_name(job)))


def is_marked(cluster: Cluster, job: Job) -> bool:
    try:
        return bool(cluster.describe([cluster.connection.topic(_name(job))]))
    except UserError:  # This user may not describe it.
        pass
    try:
        return cluster.has_offset(_name(job), PartitionKey(cluster.connection.lineage_topic, 0))
    except KafkaException as error:
        if error.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return False
        raise


def require_finished(cluster: Cluster) -> None:
    """Raise UserError while the topics may hold only a part of the estate's records."""
    for job, step in _TO_FINISH.items():
        if is_marked(cluster, job):
            raise UserError(
                f"a {job} of {cluster.connection.facts_topic} has not finished, so records may be missing. "
                f"If it no longer runs, {step}"
            )


def _name(job: Job) -> str:
    return f"unfinished-{job}"
