"""The alerts topic and the history topic, written together under the one transactional id."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic

from confluent_kafka import KafkaError, KafkaException, Message
from pydantic import ValidationError

from lineagewatch.alerts.model import ALERTS_VERSION, AlertChange
from lineagewatch.common.errors import UserError
from lineagewatch.kafka.clients import PATIENCE, new_producer, read_topic
from lineagewatch.kafka.connection import Connection

log = logging.getLogger(__name__)

# A refill is one transaction, however many alerts there have been.
_TUNING = {"retry.backoff.ms": 10, "queue.buffering.max.messages": 0}


def read_changes(connection: Connection, topic: str) -> Iterator[AlertChange]:
    return (change for message in read_topic(connection, topic) if (change := _change(message)))


def _change(message: Message) -> AlertChange | None:
    if not (value := message.value()):
        return None
    place = f"{message.topic()}, offset {message.offset()}"
    try:
        change = AlertChange.model_validate_json(value)
        version = change.version
    except ValidationError:
        change, version = None, ALERTS_VERSION
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            version = int(json.loads(value)["version"])
    if version > ALERTS_VERSION:
        raise UserError(f"{place} has alerts format {version}, and this release reads {ALERTS_VERSION}: upgrade")
    if change is None:
        log.warning("skipped a record that is no alert change", extra={"place": place})
    return change


class AlertLog:
    """Opening it fences every earlier writer. After any error, drop it and open another."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        config = {"transactional.id": connection.group("publisher"), "transaction.timeout.ms": 2000 * PATIENCE}
        self._producer = new_producer(connection, **config, **_TUNING)
        for topic in (connection.alerts_topic, connection.history_topic):
            self._producer.list_topics(topic, PATIENCE)  # Else the first send waits a second for the metadata.
        try:
            self._producer.init_transactions(PATIENCE)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
                name = config["transactional.id"]
                raise UserError(f"this user may not write the transactional id {name}: see docs/security.md") from None
            raise
        #: From this moment of the monotonic clock, nobody else could publish.
        self.opened = monotonic()
        #: The last word on each fingerprint.
        self.said = {change.fingerprint: change for change in read_changes(connection, connection.alerts_topic)}

    def refill(self) -> None:
        """Give a recreated alerts topic what only the history still says, so that sequences and resolutions go on."""
        history = read_changes(self._connection, self._connection.history_topic)
        last = {change.fingerprint: change for change in history}
        lost = [one for key, one in last.items() if key not in self.said or self.said[key].sequence < one.sequence]
        if lost:
            self.publish(lost, to_history=False)
            log.warning("refilled the alerts topic from the history", extra={"count": len(lost)})

    def publish(self, changes: list[AlertChange], to_history: bool = True) -> None:
        producer, connection = self._producer, self._connection
        producer.begin_transaction()
        for change in changes:
            key, value = change.fingerprint.encode(), change.model_dump_json().encode()
            if connection.embedded_broker:  # Its topics have four partitions, whatever the manifest says.
                producer.produce(connection.alerts_topic, value, key, partition=0)
            else:
                producer.produce(connection.alerts_topic, value, key)
            if to_history:
                producer.produce(connection.history_topic, value, key, partition=0)
        producer.commit_transaction(PATIENCE)
        self.said.update((change.fingerprint, change) for change in changes)
