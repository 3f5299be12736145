"""Reads the rejected topic, and finds the whole of an event that was cut to fit it."""

from contextlib import closing

from confluent_kafka import TopicPartition
from pydantic import ValidationError

from lineagewatch.common.errors import UserError
from lineagewatch.events.envelope import MAX_EVENT_BYTES
from lineagewatch.kafka import topics
from lineagewatch.kafka.clients import new_consumer, read_topic
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.rejects import Reject


def open_rejects(connection: Connection) -> list[Reject]:
    """Return the rejected events that nobody has sent again, each once, oldest first."""
    topic = connection.rejected_topic
    with topics.reach(connection) as cluster:
        if not cluster.describe([topic]):
            raise UserError(f"the topic {topic} does not exist: check --topic-prefix")
    rejects: dict[bytes | None, Reject] = {}
    retried = set()
    for message in read_topic(connection, topic):
        if (value := message.value()) is None:
            retried.add(message.key())
            continue
        try:
            rejects.setdefault(message.key(), Reject.model_validate_json(value))
        except ValidationError:
            raise UserError(f"{topic}, offset {message.offset()}: not a record that this release can read") from None
    return [reject for key, reject in rejects.items() if key not in retried]


def whole_event(connection: Connection, reject: Reject) -> bytes | None:
    """Return the event as it was sent, or None if the record is cut and the whole is gone or far too large."""
    if not reject.cut:
        return reject.raw()
    if not 0 < reject.size <= MAX_EVENT_BYTES + 2**20:  # Ingest did not expand it, and neither should we.
        return None
    with closing(new_consumer(connection, "reader", **{"auto.offset.reset": "error"})) as consumer:
        consumer.assign([TopicPartition(reject.topic, reject.partition, reject.offset)])
        message = consumer.poll(connection.timeouts.patience)
    raw = None if message is None or message.error() or message.offset() != reject.offset else message.value()
    return raw if raw and len(raw) == reject.size and raw.startswith(reject.raw()) else None
