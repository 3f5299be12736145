"""Replaces an estate's topics by a redacted copy, with their settings and their groups' offsets as they were."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from msgspec import Struct

from lineagewatch.common.errors import UserError
from lineagewatch.common.files import DRAFT_PREFIX, FOLDER_MODE, make_private, sync, whole
from lineagewatch.common.process import waited_for
from lineagewatch.kafka import maintenance
from lineagewatch.kafka.archive import forget_earlier_topics
from lineagewatch.kafka.backup import StoredRecord, read_backup, read_records, write_records
from lineagewatch.kafka.broker import open_log
from lineagewatch.kafka.clients import library_log
from lineagewatch.kafka.cluster import Cluster, PartitionKey, TopicLayout
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.port import Log

#: In the order in which they are copied.
ROLES = ("alerts", "history", "rejected", "facts")
_ELECTIONS = ("monitor", "rebuild")
_NO_ACLS_TO_SEE = (
    KafkaError.SECURITY_DISABLED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError._UNSUPPORTED_FEATURE,
)


class GroupOffset(Struct):
    group: str  # without the estate's prefix
    topic: str
    partition: int
    offset: int
    note: str


class EstateAdmin:
    """Does to one estate's own topics what an administrator would. It raises KafkaException and UserError.

    It is all that a redaction asks of Kafka, and the tests implement it in memory.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.connection: Connection = cluster.connection
        self.log: Log = open_log(self.connection)
        self._patience = self.connection.timeouts.patience
        self._admin = AdminClient({**self.connection.client_config(), "logger": library_log})  # type: ignore[dict-item]

    def cluster_id(self) -> str:
        return self._cluster.identify()

    def read(self, role: str) -> Iterator[StoredRecord]:
        return read_records(self.connection, role)

    def write(self, records: Iterable[StoredRecord]) -> None:
        write_records(self.connection, records)

    def extents(self, topics: Iterable[TopicLayout]) -> dict[PartitionKey, range]:
        """Return the offsets that each partition of these topics holds."""
        places = [PartitionKey(topic.name, number) for topic in topics for number in range(topic.partitions)]
        starts, ends = self._cluster.starts(places), self._cluster.ends(places)
        return {place: range(starts[place], ends[place]) for place in places}

    def largest_facts_record(self) -> int:
        return int((self._cluster.config(self.connection.facts_topic) or {}).get("max.message.bytes", 2**30))

    def layouts(self) -> dict[str, TopicLayout]:
        """Return those of our topics that exist, by role."""
        names = {role: self.connection.topic(role) for role in ROLES}
        found = self._cluster.describe(names.values())
        return {role: self._cluster.layout(name) for role, name in names.items() if name in found}

    def recreate(self, layout: TopicLayout) -> None:
        self._cluster.recreate(layout)

    def require_finished(self) -> None:
        maintenance.require_finished(self._cluster)

    def mark(self) -> None:
        """Keep every process from starting, until `unmark`."""
        maintenance.mark(self._cluster, "redaction")

    def unmark(self) -> None:
        maintenance.unmark(self._cluster, "redaction")

    def _groups(self) -> list[str]:
        """Return the estate's consumer groups, without the prefix."""
        listed = self._admin.list_consumer_groups(request_timeout=self._patience).result()
        if listed.errors:
            raise listed.errors[0]
        prefix = self.connection.group("")
        names = (group.group_id.removeprefix(prefix) for group in listed.valid if group.group_id.startswith(prefix))
        return sorted(name for name in names if name in ("ingest", *_ELECTIONS) or name.startswith("receiver."))

    def require_informed_writers(self) -> None:
        """Refuse ACLs under which an ingest would write facts without learning what to keep out of them."""
        facts = self.connection.facts_topic
        anybody: Any = None
        on_facts = (ResourceType.TOPIC, facts, ResourcePatternType.MATCH)
        granted = AclBindingFilter(*on_facts, anybody, anybody, AclOperation.ANY, AclPermissionType.ALLOW)
        try:
            acls = self._admin.describe_acls(granted, request_timeout=self._patience).result()
        except KafkaException as error:
            if error.args[0].code() in _NO_ACLS_TO_SEE:
                return
            raise
        readers = {acl.principal for acl in acls if acl.operation in (AclOperation.READ, AclOperation.ALL)}
        writers = {acl.principal for acl in acls if acl.operation == AclOperation.WRITE}
        if "User:*" not in readers and (blind := sorted(writers - readers)):
            raise UserError(
                f"{', '.join(blind)} may write {facts} but not read it, and so would write the text again: "
                "grant Read on that topic"
            )

    def require_stopped(self) -> None:
        """Wait until no group has a member. Kafka takes some seconds to miss a process that was killed."""

        def busy() -> list[str]:
            if not (groups := [self.connection.group(name) for name in self._groups()]):
                return []
            asked = self._admin.describe_consumer_groups(groups, request_timeout=self._patience)
            return [group for group, answer in asked.items() if answer.result().members]

        if not waited_for(lambda: not busy(), 1.5 * self._patience) and (groups := busy()):
            raise UserError(f"the group {groups[0]} has members: stop every process of the estate first")

    def offsets(self) -> list[GroupOffset]:
        """Return how far ingest and each receiver have come."""
        found = []
        for group in self._groups():
            request = ConsumerGroupTopicPartitions(self.connection.group(group))
            [answer] = self._admin.list_consumer_group_offsets([request], request_timeout=self._patience).values()
            found += [
                GroupOffset(group, place.topic, place.partition, place.offset, place.metadata or "")
                for place in answer.result().topic_partitions
                if place.offset >= 0 and group not in _ELECTIONS
            ]
        return found

    def commit(self, offsets: list[GroupOffset]) -> None:
        for group in {offset.group for offset in offsets}:
            own = (offset for offset in offsets if offset.group == group)
            places = [TopicPartition(one.topic, one.partition, one.offset, one.note) for one in own]
            self._cluster.commit(group, places)


class Replacement(Struct):
    """What it takes, besides the records, to set the estate up anew."""

    cluster_id: str
    topics: dict[str, TopicLayout]  # by role
    offsets: list[GroupOffset]
    has_archive: bool = False


class Workspace:
    """Keeps the redacted copy on disk while the topics are replaced, so that a crash loses nothing.

    While the folder holds a plan, its copy of the records may be the only one.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records = path / "redacted-records.gz"
        self.store = path / "redacted-store"
        self._plan = path / "redacted-plan.json"
        #: Says that the estate's mark is this folder's. With no plan beside it, the topics are whole.
        self._marked = path / "redacted-mark"

    @property
    def has_plan(self) -> bool:
        return self._plan.exists()

    @property
    def is_unfinished(self) -> bool:
        return self.has_plan or self._marked.exists()

    @contextmanager
    def marking(self, admin: EstateAdmin) -> Iterator[None]:
        """Keep every process from starting, until the block has ended with the topics whole."""
        estate = f"{admin.connection.facts_topic} on {admin.cluster_id()}"
        if self.has_plan:
            plan = self._read_plan()
            owner = f"{plan.topics['facts'].name} on {plan.cluster_id}"
        else:
            owner = self._marked.read_text() if self._marked.exists() else estate
        if owner != estate:
            raise UserError(f"{self.path} holds a redaction of {owner}")
        self._write(self._marked, estate.encode())
        try:
            admin.mark()
            yield
        finally:
            if not self.has_plan:
                admin.unmark()
                self._marked.unlink()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Make the folder, and delete it afterwards unless its redaction is unfinished."""
        try:
            self.path.mkdir(mode=FOLDER_MODE, parents=True, exist_ok=True)
            for entry in self.path.iterdir():
                if not entry.name.startswith(("redacted-", ".redacted-", DRAFT_PREFIX)):
                    raise UserError(f"{self.path} holds other files: give --work-dir a folder that does not exist yet")
            make_private(self.path)  # It may have been there already.
            shutil.rmtree(self.store, ignore_errors=True)
            self.store.mkdir(FOLDER_MODE)
            try:
                yield
            finally:
                if not self.is_unfinished:
                    shutil.rmtree(self.path)
        except OSError as error:
            raise UserError(f"cannot use {self.path}: {error.strerror}") from None

    def commit(self, replacement: Replacement) -> None:
        """Write the plan. From here on the topics may be deleted."""
        self._write(self._plan, msgspec.json.encode(replacement))

    def _read_plan(self) -> Replacement:
        return msgspec.json.decode(self._plan.read_bytes(), type=Replacement)

    def _write(self, file: Path, content: bytes) -> None:
        with whole(file) as draft:
            draft.write_bytes(content)
        sync(self.path)

    def carry_out(self, admin: EstateAdmin) -> None:
        """Replace the topics by the copy. It starts from the beginning each time, so it can be repeated."""
        plan = self._read_plan()
        if plan.has_archive and not admin.connection.archive:
            raise UserError("the archive still holds the text: give --archive, as the first time")
        for _ in read_backup(self.records):  # Nothing is deleted unless the copy is whole.
            pass
        for layout in plan.topics.values():
            admin.recreate(layout)
        admin.write(read_backup(self.records))
        admin.commit(plan.offsets)
        forget_earlier_topics(admin.log)
        self._plan.unlink()
