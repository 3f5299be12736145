"""Asks the cluster about its topics and groups, and creates and deletes them."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclOperation,
    AdminClient,
    ConfigResource,
    ConfigSource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)
from msgspec import Struct

from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.common.process import waited_for
from lineagewatch.kafka.clients import library_log, new_consumer, words
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.oauth import TokenSource

_COPIES = 3
_REFUSED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)
# By their words: the code for authentication is also given when a broker goes away in the middle of it.
_LOGIN_REFUSED = (
    "Authentication failed",
    "Unsupported SASL mechanism",
    "certificate verify failed",
    "invalid_token",
    "insufficient_scope",
)


class SettingsRefused(UserError):
    """The cluster's own rules forbid a new topic's settings."""


class PartitionKey(NamedTuple):
    topic: str
    partition: int


class Replication(NamedTuple):
    copies: int
    brokers: int


@dataclass(frozen=True)
class Topic:
    id: str
    partitions: int


class TopicLayout(Struct):
    name: str
    partitions: int
    copies: int
    config: dict[str, str]  # what was set on the topic itself


class Cluster:
    """Wraps Kafka's admin client.

    It raises KafkaException for what may pass by itself, and UserError for what somebody must mend.
    """

    def __init__(self, connection: Connection, patience: float | None = None, **overrides: Any) -> None:
        connection.ssl_context()  # Its errors are clearer than librdkafka's.
        self.connection = connection
        self._patience = patience or connection.timeouts.patience
        self._tokens = TokenSource(connection) if connection.uses_oauth else None
        # From then on a refused login may pass: librdkafka offers its expired token until it has got the next.
        self._had_valid_token = False
        self._errors: list[KafkaError] = []
        config: dict[str, Any] = {**connection.client_config(), "logger": library_log, "error_cb": self._errors.append}
        self._admin = AdminClient({**config, **overrides})

    def identify(self) -> str:
        """Return the cluster's id."""
        if self._tokens:
            try:
                self._tokens.token()  # librdkafka would only time out, or quote the token server's whole answer.
            except Unavailable as error:
                raise KafkaException(KafkaError(KafkaError._AUTHENTICATION, str(error))) from None
        try:
            cluster_id = self._admin.list_topics(self.connection.lineage_topic, self._patience).cluster_id
        except KafkaException as error:
            self._admin.poll(0)
            told = [cause for cause in self._errors if cause.code() != KafkaError._ALL_BROKERS_DOWN]
            self._errors.clear()
            for cause in told:
                if not self._had_valid_token and any(phrase in cause.str() for phrase in _LOGIN_REFUSED):
                    raise UserError(f"cannot log in to Kafka: {cause.str()}") from None
            raise (KafkaException(told[-1]) if told else error) from None
        self._had_valid_token = self.connection.uses_oauth
        return cluster_id or ""

    def describe(self, names: Iterable[str]) -> dict[str, Topic]:
        """Describe those of the topics that exist."""
        self._admin.poll(0)
        del self._errors[:-10]
        found = {}
        asked = self._admin.describe_topics(TopicCollection(list(names)), request_timeout=self._patience)
        for name, answer in asked.items():
            try:
                topic = answer.result()
                found[name] = Topic(str(topic.topic_id), len(topic.partitions))
            except KafkaException as error:
                if error.args[0].code() in _REFUSED:
                    raise UserError(
                        f"Kafka does not let this user describe {name}: see docs/tasks/secure-the-service.md"
                    ) from None
                if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise
        return found

    def has_readable_records(self, name: str) -> bool:
        """Tell whether this user may read the topic and would find a record."""
        return self.may_read(name) and any(self.ends([PartitionKey(name, 0)]).values())

    def may_read(self, name: str) -> bool:
        """Tell whether this user may read the topic, without being refused for trying."""
        asked = self._admin.describe_topics(
            TopicCollection([name]), include_authorized_operations=True, request_timeout=self._patience
        )
        allowed = asked[name].result().authorized_operations
        return allowed is None or AclOperation.READ in allowed

    def replication(self, name: str) -> Replication:
        """Return how many brokers keep the topic's first partition, and how many there are."""
        listed = self._admin.list_topics(name, self._patience)
        if error := listed.topics[name].error:
            raise KafkaException(error)
        return Replication(copies=len(listed.topics[name].partitions[0].replicas), brokers=len(listed.brokers))

    def starts(self, places: Iterable[PartitionKey]) -> dict[PartitionKey, int]:
        return self._offsets(places, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def ends(self, places: Iterable[PartitionKey]) -> dict[PartitionKey, int]:
        """Return the offsets up to which every transaction has been decided."""
        return self._offsets(places, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def _offsets(self, places: Iterable[PartitionKey], which: Any) -> dict[PartitionKey, int]:
        asked = self._admin.list_offsets(
            {TopicPartition(*place): which for place in places},
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=self._patience,
        )
        return {PartitionKey(place.topic, place.partition): answer.result().offset for place, answer in asked.items()}

    def config(self, name: str) -> dict[str, str] | None:
        """Return a topic's settings, or None if this user may not see them."""
        resource = ConfigResource(ResourceType.TOPIC, name)
        try:
            entries = self._admin.describe_configs([resource], request_timeout=self._patience)[resource].result()
        except KafkaException as error:
            if error.args[0].code() in _REFUSED:
                return None
            raise
        return {key: entry.value for key, entry in entries.items()}

    def create(self, name: str, partitions: int, config: dict[str, str], *, trial: bool = False) -> None:
        """Create the topic, or with `trial` only ask whether Kafka would. Raises SettingsRefused for its settings."""
        topic = NewTopic(name, partitions, self.connection.replication_factor or self._copies(), config=config)
        patience = self.connection.timeouts.patience
        try:
            self._admin.create_topics([topic], request_timeout=patience, validate_only=trial)[name].result()
        except KafkaException as error:
            code = error.args[0].code()
            if code < 0 or code in (KafkaError.REQUEST_TIMED_OUT, KafkaError.NOT_CONTROLLER):
                raise
            if code in (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG):
                raise SettingsRefused(
                    f"the cluster does not allow the settings of {name} ({words(error)}): "
                    "see docs/tasks/use-managed-kafka.md"
                ) from None
            if code != KafkaError.TOPIC_ALREADY_EXISTS:
                raise UserError(
                    f"the topic {name} is missing, and Kafka refused to create it ({words(error)}): have an "
                    "administrator run `lineagewatch topics apply`"
                ) from None

    def wait_until_listed(self, names: list[str]) -> None:
        """Wait for topics that were just created. A broker learns of them a moment after the controller."""
        patience = 3 * self.connection.timeouts.patience
        if names and not waited_for(lambda: len(self.describe(names)) == len(names), patience):
            raise KafkaException(KafkaError(KafkaError._UNKNOWN_TOPIC, f"it has yet to list {', '.join(names)}"))

    def _copies(self) -> int:
        """Return the replicas of a new topic. Kafka's own default is one, and a disk would take the facts along."""
        brokers = len(self._admin.list_topics(self.connection.lineage_topic, self._patience).brokers)
        return min(brokers, _COPIES) if brokers > 1 else -1

    def layout(self, name: str) -> TopicLayout:
        resource = ConfigResource(ResourceType.TOPIC, name)
        entries = self._admin.describe_configs([resource], request_timeout=self._patience)[resource].result()
        own = ConfigSource.DYNAMIC_TOPIC_CONFIG
        config = {key: entry.value for key, entry in entries.items() if ConfigSource(entry.source) is own}
        return TopicLayout(name, self.describe([name])[name].partitions, self.replication(name).copies, config)

    def delete(self, name: str) -> None:
        """Delete the topic if it exists, and wait until it is gone."""
        patience = self.connection.timeouts.patience
        if self.describe([name]):
            self._admin.delete_topics([name], request_timeout=patience)[name].result()
        if not waited_for(lambda: not self.describe([name]), 3 * patience):
            raise UserError(f"{name} is still there after it was deleted: stop whatever creates it anew")

    def drop_before(self, name: str, offset: int) -> None:
        """Delete the records of the topic's first partition before that offset."""
        [answer] = self._admin.delete_records(
            [TopicPartition(name, 0, offset)], request_timeout=self._patience
        ).values()
        try:
            answer.result()
        except KafkaException as error:
            if error.args[0].code() in _REFUSED:
                raise UserError(f"{name} keeps its archived records, since this user lacks Delete on it") from None
            raise

    def recreate(self, layout: TopicLayout) -> None:
        """Make the topic anew, and empty. Only deleting it removes its files from the brokers."""
        name, patience = layout.name, self.connection.timeouts.patience
        self.delete(name)
        topic = NewTopic(name, layout.partitions, layout.copies, config=layout.config)
        self._admin.create_topics([topic], request_timeout=patience)[name].result()
        self.wait_until_listed([name])

    def has_offset(self, group: str, place: PartitionKey) -> bool:
        """Tell whether the group has an offset there."""
        # By a consumer: librdkafka's admin client can crash while the group has no coordinator yet.
        with closing(new_consumer(self.connection, group)) as consumer:
            try:
                [found] = consumer.committed([TopicPartition(*place)], self._patience)
            except KafkaException:
                if (event := consumer.poll(0)) is not None and event.error():  # A refusal only times the call out.
                    raise KafkaException(event.error()) from None
                raise
        return found.offset >= 0

    def commit(self, group: str, places: list[TopicPartition]) -> None:
        """Set the offsets of a group that has no members."""
        with closing(new_consumer(self.connection, group)) as consumer:
            consumer.commit(offsets=places, asynchronous=False)

    def forget_group(self, name: str) -> None:
        group = self.connection.group(name)
        patience = self.connection.timeouts.patience
        try:
            self._admin.delete_consumer_groups([group], request_timeout=patience)[group].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
                raise UserError(f"cannot delete the group {group} ({words(error)}): stop every process first") from None
