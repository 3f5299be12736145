"""What each dataset is, by the events and the policy together."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct

from lineagewatch.common.times import DAY
from lineagewatch.events import marks
from lineagewatch.events.facets.dataset import UNKNOWN_FORMAT, is_lake_format
from lineagewatch.events.facts import UNTIL_VACUUM, Tag
from lineagewatch.events.tags import classifies, says_not_personal, says_personal
from lineagewatch.policy.model import DatasetSettings
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.inventory import Sampled
from lineagewatch.state.graph import Graph
from lineagewatch.state.records import DatasetRecord, Status
from lineagewatch.state.timeline import BEGINNING
from lineagewatch.state.wiring import JUNCTION_PREFIX, OutputEdge

Origin = Literal["emitted", "asserted", "declared"]
# Where removed rows stay: in a lake table's old files, a warehouse's time travel, a topic's log until it is compacted,
# or perhaps in old files, at a path that may be a lake table.
OldVersions = Literal["", "lake", "warehouse", "topic", "unknown_format"]

# Time Travel and Fail-safe, as they are unless somebody changes them. A search reports the real ones.
_DEFAULT_HISTORY = {"snowflake": 8 * DAY, "bigquery": 14 * DAY}
# Their tables are Delta or Iceberg tables unless somebody asks for another format.
_LAKEHOUSES = ("databricks://", "unitycatalog://")
# A record that is deleted stays in the log of these until it is compacted or expires.
_LOGS = ("kafka://", "redpanda://", "pulsar://", "kinesis://", "arn:aws:kinesis:", "eventhubs://", "pubsub/", "nats://")


class Owner(NamedTuple):
    name: str
    origin: Origin


class Profile(Struct, frozen=True, gc=False):
    emitted_tags: tuple[Tag, ...]  # the facet that stands, after the policy's mapping
    asserted_tags: tuple[Tag, ...]  # the policy's, and those of its imports
    classified_by: Origin | None
    once_classified: bool
    personal: bool
    not_personal: bool
    was_personal: bool
    temporary: bool
    dbt_helper: bool  # an ephemeral model or a test's result, which as a rule is no table at all
    called_view: bool  # by a reader or a DatasetEvent, and no writer has said otherwise since
    settings: DatasetSettings
    phantom: bool = False  # a dbt test names this table, and nothing shows that it exists
    named: bool = True  # by something other than an erasure: an event, or a policy entry without wildcards
    table_format: str = ""  # delta, iceberg or hudi
    shares_location: bool = False  # two tables of one namespace claim its location

    contradicted: bool = False  # it says that it is not personal, and a copied column or a sample says otherwise
    folded: bool = False  # the policy folds many names into it, so no write is whole
    history: int | None = None  # how long old versions keep removed rows, if that is known
    old_versions: OldVersions = ""
    keeps_dropped: bool = False  # Its store keeps the old versions of a table that was dropped.
    hides_old_versions: bool = False  # It is searched through SQL, which shows none of them.
    was_table: bool = False  # It is an ephemeral dbt model, and some run has stored rows under its name.

    def tag_values(self, key: str) -> list[str]:
        """Return the values that the events give for a tag, or else those of the policy."""
        emitted = [tag.value for tag in self.emitted_tags if tag.key == key and tag.value]
        return emitted or [tag.value for tag in self.asserted_tags if tag.key == key]

    @property
    def keeps_old_versions(self) -> bool:
        return bool(self.old_versions)

    @property
    def gets_verdicts(self) -> bool:
        return not self.temporary and not self.phantom

    @property
    def passes_nothing_on(self) -> bool:
        """Tell whether erased data stops here: the dataset is not personal, and no event ever said that it was."""
        return self.not_personal and not self.was_personal

    @property
    def invalidation_key(self) -> tuple[object, ...]:
        """Return what purposes and erasures depend on. Other tags may change with every run, and call for no work."""
        return (
            self.personal,
            self.not_personal,
            self.was_personal,
            self.temporary,
            self.called_view,
            self.settings,
            self.phantom,
            self.named,
            self.table_format,
            self.shares_location,
            self.history,
            self.old_versions,
            self.keeps_dropped,
            self.hides_old_versions,
            self.was_table,
        )


def own_tags(settings: DatasetSettings) -> tuple[Tag, ...]:
    """Return the tags that the policy's own lines give, without those of its imports."""
    return _tags(*settings.tags.items()) if settings.tags else ()


@lru_cache(maxsize=1024)
def _tags(*items: tuple[str, tuple[str, ...]]) -> tuple[Tag, ...]:
    return tuple(Tag(key.lower(), value, "") for key, values in items for value in values)


def _stores_rows(feed: OutputEdge) -> bool:
    return not feed.drops and feed.marks.isdisjoint((marks.VIEW, marks.ERASURE))


def _old_versions(names: tuple[str, ...], table_format: str, history: int | None) -> OldVersions:
    if history == 0:
        return ""
    if is_lake_format(table_format) or any(name.startswith(_LAKEHOUSES) for name in names):
        return "lake"
    if any(name.startswith(_LOGS) for name in names):
        return "topic"
    if table_format == UNKNOWN_FORMAT:
        return "unknown_format"
    return "warehouse" if history else ""


class Profiles:
    def __init__(self, graph: Graph, policy: PolicyIndex) -> None:
        self._graph = graph
        self._policy = policy
        self._folded = frozenset(graph.store.folding.datasets)
        self._known: dict[str, Profile] = {}
        #: The datasets that a personal column was copied into, and whether it is still there. See `PersonalColumns`.
        self.copied_into: dict[str, bool] = {}
        #: The datasets whose latest sample has personal values. See `Inventory`.
        self.sampled: dict[str, Sampled] = {}

    def frozen(self, graph: Graph, policy: PolicyIndex) -> "Profiles":
        """Return the profiles as they are now, over a frozen graph."""
        profiles = Profiles(graph, policy)
        profiles._known, profiles.copied_into = self._known.copy(), self.copied_into.copy()
        profiles.sampled = self.sampled.copy()
        return profiles

    def __getitem__(self, dataset: str) -> Profile:
        if (profile := self._known.get(dataset)) is None:
            profile = self._known[dataset] = self._build(dataset)
        return profile

    def in_use(self) -> Iterable[str]:
        return self._known.keys()

    def refresh(self, dataset: str) -> Profile | None:
        """Build the profile anew. Return the former one if it was in use and no longer holds."""
        former = self._known.pop(dataset, None)
        return former if former is not None and former != self[dataset] else None

    def _build(self, dataset: str) -> Profile:
        record, names = self._graph.record(dataset), self._graph.aliases.names(dataset)
        settings = self._policy.dataset(names)
        emitted = self._emitted_tags(record)
        own = own_tags(settings)
        asserted = (*own, *self._policy.declared.tags(names, own))
        origin: Origin | None = "emitted" if classifies(emitted) else "asserted" if classifies(asserted) else None
        personal = says_personal(emitted) or says_personal(asserted)
        denies = not personal and says_not_personal(emitted if origin == "emitted" else asserted)
        is_sampled = dataset in self.sampled and not settings.declassified
        contradicted = denies and (is_sampled or self.copied_into.get(dataset, False))
        once_personal = record.was_personal or says_personal(self._policy.mapping.apply(record.labels))
        first_writer, first_reader = record.first_writer_tags, record.first_reader_tags
        a_reader_stood = first_reader is not None and (first_writer is None or first_reader < first_writer)
        _, from_writer, kind = record.type or (0, False, "")
        scheme = dataset.partition("/")[0].removesuffix(":")
        reported = self._graph.reported_history(dataset)
        history = _DEFAULT_HISTORY.get(scheme) if reported is None else None if reported == UNTIL_VACUUM else reported
        history = history if settings.history is None else settings.history
        is_lake = reported == UNTIL_VACUUM and history != 0
        old_versions = "lake" if is_lake else _old_versions(names, record.table_format, history)
        if old_versions == "topic" and history is None:
            history = settings.expires  # A record that a tombstone follows stays until its own time is up.
        in_lakehouse = any(name.startswith(_LAKEHOUSES) for name in names)
        return Profile(
            emitted_tags=emitted,
            asserted_tags=asserted,
            classified_by=origin,
            once_classified=record.writer_classified or a_reader_stood,
            personal=personal or contradicted,
            not_personal=denies and not contradicted,
            contradicted=contradicted,
            was_personal=personal or once_personal or contradicted or (denies and dataset in self.copied_into),
            temporary=kind == "TEMPORARY" or dataset.startswith(("inmemory://", JUNCTION_PREFIX)),
            dbt_helper=kind in ("DBT_HELPER", "DBT_TEST"),
            called_view=kind == "VIEW" and not from_writer,
            settings=settings,
            phantom=kind == "DBT_TEST" and not (record.shown_to_exist or settings.writes or self._listed(names)),
            named=record.named or self._listed(names),
            table_format=record.table_format if is_lake_format(record.table_format) else "",
            folded=not self._folded.isdisjoint(names),
            history=history,
            old_versions=old_versions,
            keeps_dropped=old_versions == "warehouse" or (in_lakehouse and not settings.drop_deletes),
            hides_old_versions=bool(reported),
            was_table=kind == "DBT_HELPER" and any(map(_stores_rows, self._graph.feeds_into(dataset))),
            shares_location=bool(self._graph.aliases.rivals(dataset)),
        )

    def _emitted_tags(self, record: DatasetRecord) -> tuple[Tag, ...]:
        mapping = self._policy.mapping
        if statement := record.writer_tags or record.reader_tags:
            return mapping.apply(statement.tags)
        labels = mapping.apply(record.reader_labels.tags) if record.reader_labels else ()
        return labels if classifies(labels) else ()

    def tag_files(self, dataset: str) -> dict[Tag, str]:
        """Return those of the asserted tags that were imported, each with its file."""
        return self._policy.declared.tags(self._graph.aliases.names(dataset), own_tags(self[dataset].settings))

    def _listed(self, names: tuple[str, ...]) -> bool:
        return self._policy.names_plainly(names)

    def is_dropped(self, dataset: str) -> bool:
        """Tell whether the dataset was dropped, and not written since."""
        feeds = self._graph.feeds_into(dataset)
        if not any(feed.drops for feed in feeds):
            return False
        dropped = written = BEGINNING
        for feed in feeds:
            for status, timeline in self._graph.timelines(feed.shape):
                if not feed.drops:
                    written = max(written, timeline.reach[-1])
                elif feed.whole and status is Status.COMPLETED:
                    dropped = max(dropped, timeline.reach[-1])
        return dropped > written

    def job_co_owners(self, job: str) -> tuple[str, ...]:
        """Return the owners that the job's events name after the first."""
        record = self._graph.store.jobs.get(job)
        return record.owners.names[1:] if record and record.owners else ()

    def co_owners(self, dataset: str) -> tuple[str, ...]:
        """Return the owners that come after `owner`, from the same source."""
        record = self._graph.record(dataset)
        if record.owners:
            return record.owners.names[1:]
        if self[dataset].settings.owner or not record.last_write:
            return ()
        return self.job_co_owners(record.last_write.job)

    def job_owner(self, job: str) -> Owner | None:
        if (record := self._graph.store.jobs.get(job)) is None:
            return None
        if record.owners:
            return Owner(record.owners.names[0], "emitted")
        owner = self._policy.job(job).owner
        return Owner(owner, "asserted") if owner else None

    def owner_file(self, dataset: str) -> str | None:
        """Return the file that names the dataset's owner, if that was imported."""
        record = self._graph.record(dataset)
        if record.owners or self[dataset].settings.owner:
            return None
        if declared := self._policy.declared.owner(self._graph.aliases.names(dataset)):
            return declared.file
        return self.job_owner_file(record.last_write.job) if record.last_write else None

    def job_owner_file(self, job: str) -> str | None:
        owner = self.job_owner(job)
        return self._policy.file_of(job, "owner") if owner and owner.origin == "asserted" else None

    def owner(self, dataset: str) -> Owner | None:
        """Return the dataset's owner, or else that of the job that last wrote it."""
        record = self._graph.record(dataset)
        if record.owners:
            return Owner(record.owners.names[0], "emitted")
        if owner := self[dataset].settings.owner:
            return Owner(owner, "asserted")
        if declared := self._policy.declared.owner(self._graph.aliases.names(dataset)):
            return Owner(declared.owner, "asserted")
        return self.job_owner(record.last_write.job) if record.last_write else None
