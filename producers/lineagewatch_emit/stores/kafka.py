"""A Kafka cluster as a store: each topic is a dataset, and each partition a part. It joins no group."""

import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from typing import Any

import pyarrow as pa
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)
from pyroaring import BitMap64

from lineagewatch_emit.sender import has_transport, new_client, spooling
from lineagewatch_emit.stores.base import Batch, Content, Dataset, Part, Store, StoreOptions, guarded, unread_part
from lineagewatch_emit.stores.formats.kafka_records import Records, Registry
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tls import PlaintextRefused, check_producer
from lineagewatch_emit.transport import QUIET, brokers_in
from lineagewatch_emit.values import Name

_URL = re.compile(r"kafka://([\w.:,\[\] -]+)(?:/([\w.-]*))?")
# Kafka's own topics have offsets and the states of transactions, and no application's records.
_INTERNAL = ("__consumer_offsets", "__transaction_state", "__share_group_state")
_LOGIN = re.compile(r"security\.|ssl[._]|sasl\.|enable\.(ssl|sasl)\.|oauth_cb")
_CONSUMER = {
    "group.id": "lineagewatch-search",  # The client insists on one. Partitions are assigned, so it is never joined.
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
    "allow.auto.create.topics": False,
    "fetch.wait.max.ms": 20,
    "fetch.queue.backoff.ms": 20,
    "queued.max.messages.kbytes": 16_384,
}
_ADVICE = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "this account may not read it: allow Read on the topic",
    **dict.fromkeys(
        (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION, KafkaError._UNKNOWN_TOPIC),
        "it was deleted while the store was searched: search again",
    ),
}
_HIDDEN = "the listing leaves out those that this account may not describe: allow Describe and Read on all of them"
_MAY_BE_DENIED = "an ACL may hide some: allow Describe on the cluster, or say `unrestricted: true` if none does"
#: Of a compacted partition, this many keys are remembered. The replaced records of any others count as current.
MOST_KEYS = 2_000_000
_ANSWER_SECONDS, _REFUSED_SECONDS = 30, 2


class KafkaStore(Store):
    """`kafka://BROKERS/shop` has only the topic `shop` and those that begin with `shop.`."""

    def __init__(self, given: str, options: StoreOptions) -> None:
        (brokers, self._prefix), (called, _) = _parsed(given), _parsed(options.name or given)
        self.name = Name(f"kafka://{called[0]}", self._prefix)
        self._patience, self._problem, self._all_refused = options.statement_timeout, "", False
        self._is_unrestricted = options.unrestricted
        self._seconds = min(self._patience, _ANSWER_SECONDS)
        self._settings = {
            **_transports_login(set(brokers)),
            **options.client,
            "bootstrap.servers": ",".join(brokers),
            "logger": QUIET,
            "error_cb": self._note,
        }
        try:
            check_producer(self._settings)
        except PlaintextRefused as error:
            raise TableError(str(error)) from None
        self._registry = Registry(options.schema_registry)
        self._consumers: list[Consumer] = []
        self._idle: dict[str, list[Consumer]] = {"read_committed": [], "read_uncommitted": []}

    def datasets(self) -> list[Dataset]:
        with self._asking():
            # Asked for ACLs that it may not see, the client gives none, and no error.
            sees_acls = AclOperation.DESCRIBE in (self._cluster().authorized_operations or ())
            listed = self._admin.list_topics(timeout=self._seconds).topics
            topics = {name: own for name, own in sorted(listed.items()) if self._holds(name) and name not in _INTERNAL}
            compacted, doubt = self._compacted(list(topics)), self._why_not_all(set(listed), sees_acls)
        found = [self._dataset(name, sorted(own.partitions), name in compacted) for name, own in topics.items()]
        if doubt:
            name = Name(self.name.namespace, self._prefix or "/")
            hidden = [
                unread_part("its topics", doubt),
                *(part for own in found if own.name == name for part in own.parts()),
            ]
            found = [own for own in found if own.name != name] + [Dataset(name, "table", "", lambda: iter(hidden))]
        return found

    def close(self) -> None:
        while self._consumers:
            self._consumers.pop().close()
        vars(self).pop("_admin", None)

    @cached_property
    def _admin(self) -> AdminClient:
        return AdminClient(self._settings)

    def _cluster(self) -> Any:
        """Describe the cluster. If every broker has refused, do not wait out the timeout."""
        answer = self._admin.describe_cluster(include_authorized_operations=True, request_timeout=self._seconds)
        gives_up_at = time.monotonic() + _REFUSED_SECONDS
        while not answer.done():
            self._admin.poll(0.01)
            if self._all_refused and time.monotonic() > gives_up_at:
                raise KafkaException(KafkaError(KafkaError._TRANSPORT))
        return answer.result()

    def _holds(self, topic: str) -> bool:
        return not self._prefix or f"{topic}.".startswith(f"{self._prefix}.")

    def _compacted(self, topics: list[str]) -> set[str]:
        """A topic whose settings may not be read counts as not compacted, so that all its records are current."""
        resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in topics]
        answers = self._admin.describe_configs(resources, request_timeout=self._seconds) if topics else {}
        return {
            resource.name
            for resource, answer in answers.items()
            if not answer.exception() and "compact" in answer.result()["cleanup.policy"].value
        }

    def _why_not_all(self, listed: set[str], sees_acls: bool) -> str | None:
        """Say why the listing may lack topics, by asking for a made-up one and for those that ACLs name.

        A broker says that a topic does not exist only to an account that could see it if it did.
        """
        made_up = uuid.uuid4().hex
        names = {f"{self._prefix}.{made_up}".lstrip(".")}
        any_acl: Any = (None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY)
        acls = self._admin.describe_acls(AclBindingFilter(ResourceType.TOPIC, *any_acl), request_timeout=self._seconds)
        for acl in acls.result() if sees_acls else ():
            is_prefix = acl.resource_pattern_type == ResourcePatternType.PREFIXED
            names.add((acl.name + made_up * is_prefix)[:249])
        unlisted = TopicCollection(list(filter(self._holds, names - listed - {"*"})))
        for answer in self._admin.describe_topics(unlisted, request_timeout=self._seconds).values():
            try:
                answer.result()
            except KafkaException as error:
                if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    return _HIDDEN
                if error.args[0].code() not in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_EXCEPTION):
                    raise
        return None if sees_acls or self._is_unrestricted else _MAY_BE_DENIED

    def _dataset(self, topic: str, partitions: list[int], is_compacted: bool) -> Dataset:
        table = next((word for word in reversed(topic.split(".")) if not re.fullmatch(r"v?\d*", word)), "")

        def part(partition: int) -> Part:
            survey = cache(partial(self._survey, topic, partition, is_compacted))

            def read(columns: Sequence[str] | None) -> Iterator[Content]:
                current, end = survey()
                records, is_empty = Records(self._registry, table), True
                messages = self._messages(topic, partition, "read_uncommitted", end)
                for content in records.contents((own, own.offset() in current) for own in messages):
                    is_empty = False
                    if columns is not None and not columns and isinstance(content, Batch):
                        content = content._replace(rows=content.rows.slice(0, 0))
                    yield content
                if is_empty:
                    yield Batch(pa.record_batch({}))

            # Compaction changes a partition and none of its offsets, so it has no version.
            return Part("rows", str(partition), None, 0, lambda columns: guarded("a partition", read(columns)))

        def parts() -> Iterator[Part]:
            return (
                map(part, partitions)
                if partitions
                else iter([unread_part("all of it", "it has no leader yet: search again")])
            )

        return Dataset(Name(self.name.namespace, topic), "table", table, parts)

    def _survey(self, topic: str, partition: int, is_compacted: bool) -> tuple[BitMap64, int]:
        """Give the offsets of the current records, and the offset at which the partition ends now.

        A client is not told which records were aborted: they are those that a second, committed reading lacks.
        """
        decided, end = (self._end(topic, partition, isolation) for isolation in self._idle)
        current, latest = BitMap64(range(decided, end)), dict[int, int]()  # An open transaction may yet commit.
        for message in self._messages(topic, partition, "read_committed", decided):
            if not is_compacted or message.value() is not None:
                current.add(message.offset())
            if is_compacted:
                if (key := hash(message.key())) in latest:
                    current.discard(latest[key])
                if key in latest or len(latest) < MOST_KEYS:
                    latest[key] = message.offset()
        return current, end

    def _end(self, topic: str, partition: int, isolation: str) -> int:
        with self._consumer(isolation) as consumer:
            return consumer.get_watermark_offsets(TopicPartition(topic, partition), self._seconds)[1]

    def _messages(self, topic: str, partition: int, isolation: str, end: int) -> Iterator[Any]:
        """Yield all records before `end`. Silence is no end: only a later offset or the broker's word is."""
        with self._consumer(isolation) as consumer:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
            silent_since = None
            while end:
                if (message := consumer.poll(0.5)) is None:
                    silent_since = silent_since or time.monotonic()
                    if time.monotonic() > silent_since + self._patience:
                        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                    continue
                error = message.error()
                if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:  # It looks its group up anyway.
                    continue
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if error or (message.offset() or 0) >= end:
                    return
                silent_since = None
                yield message

    @contextmanager
    def _consumer(self, isolation: str) -> Iterator[Consumer]:
        with self._asking():
            try:
                consumer = self._idle[isolation].pop()
            except IndexError:
                consumer = Consumer({**self._settings, **_CONSUMER, "isolation.level": isolation})
                self._consumers.append(consumer)
            try:
                yield consumer
            finally:
                with suppress(RuntimeError):  # The store was closed before a reader that had given up.
                    consumer.unassign()
                    self._idle[isolation].append(consumer)

    def _note(self, error: KafkaError) -> None:
        """Keep what says more than a timeout does, such as a refused connection or a wrong password."""
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self._all_refused = True
        else:
            self._problem = error.str()

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() in (KafkaError._INVALID_ARG, KafkaError._UNKNOWN_PROTOCOL):  # Its text quotes the value.
                raise TableError("librdkafka refuses a setting in `client` or in the transport's `config`") from None
            cause = self._problem if error.code() in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT) else ""
            raise TableError(_ADVICE.get(error.code(), f"Kafka could not be read: {cause or error.str()}")) from None


def _parsed(url: str) -> tuple[list[str], str]:
    """Give the brokers, each with its port, and the prefix."""
    found = _URL.fullmatch(url)
    if not found or not (brokers := _brokers(found[1])):
        raise TableError("name a cluster as in kafka://HOST:9092, and put a login in the store's `client`")
    return brokers, (found[2] or "").rstrip(".")


def _brokers(listed: str) -> list[str]:
    hosts = re.findall(r"[^,\s]+", re.sub(r"\w+://", "", listed.lower()))
    return [host if re.search(r":\d+$", host) else f"{host}:9092" for host in hosts]


def _transports_login(brokers: set[str]) -> dict[str, Any]:
    """Give the TLS and SASL settings of a transport that sends to one of these brokers. No other cluster gets them."""
    for transport in spooling(new_client().transport) if has_transport() else ():
        settings = getattr(getattr(transport, "kafka_config", None), "config", {})
        if brokers & {*_brokers(brokers_in(settings))}:
            return {name: value for name, value in settings.items() if _LOGIN.match(name)}
    return {}
