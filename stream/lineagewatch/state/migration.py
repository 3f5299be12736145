"""Upgrades a store of an earlier format from its own contents, without the facts topic.

Runs, commands and observations are told again as facts, and applied to a new store. What cannot be told again, such
as when a dataset first had its tags, is carried over under today's names."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from shutil import rmtree
from typing import Any, cast

import msgspec
from msgspec import Raw, msgpack
from msgspec.structs import astuple, replace

from lineagewatch.events import marks
from lineagewatch.events.corrections import Corrections
from lineagewatch.events.edits import Spelling
from lineagewatch.events.emitters.spark import input_without_ref, output_without_ref
from lineagewatch.events.facts import (
    Blob,
    Correction,
    DatasetFact,
    ErasedFor,
    Fact,
    JobFact,
    Mention,
    Rejection,
    Symlink,
)
from lineagewatch.events.upgrade import respellings, spelling_since, upgrade, upgrade_all
from lineagewatch.policy.model import FoldSettings
from lineagewatch.state import keys
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.database import CorruptStore, Database
from lineagewatch.state.merge import add_labels, add_lineage, add_tags, join_datasets, join_version_uses
from lineagewatch.state.records import (
    NO_JOB,
    DatasetRecord,
    JobRecord,
    Milestone,
    Period,
    RunFamily,
    RunRecord,
    Shape,
    Sighting,
    Totals,
    Transition,
    VersionUse,
)
from lineagewatch.state.runs import count_claims
from lineagewatch.state.store import CommandOrGap, Store

_UNKNOWN = DatasetRecord()

_UNCHANGED = (keys.RETRY, keys.PIECE)
_BATCH = 8000

_Entries = Iterable[tuple[bytes, bytes]]


def folders_of_an_upgrade(path: Path) -> list[Path]:
    """Return where an upgrade of this store puts the new one and the old one, and where release 0.2 put the old."""
    return [path.with_name(f"{path.name}.{suffix}") for suffix in ("upgrading", "former", "format-1")]


def migrate(path: Path, on_progress: Callable[[], None] = lambda: None) -> None:
    """Bring the store at this path to today's format, if it has an earlier one. That takes as long as a rebuild.

    The new store is made beside the old one, which stays whole until the new one has taken its place.
    """
    new, former, _ = folders_of_an_upgrade(path)
    if former.exists() and not path.exists():  # An earlier try was cut off between the two renames.
        former.rename(path)
    old = Database(path, durable=True)
    try:
        for left_over in folders_of_an_upgrade(path):
            rmtree(left_over, ignore_errors=True)
        version = _meta(old, "version")
        if version not in range(1, keys.STORE_VERSION):
            return
        with Store(new) as store:
            _Migration(old, version, store, on_progress).run()
    except msgspec.DecodeError as error:
        raise CorruptStore(f"the store in {path} is damaged: {error}") from None
    finally:
        old.close()
    path.rename(former)
    new.rename(path)
    rmtree(former)


class _Migration:
    """Fills an empty store. That must be opened anew afterwards, as its memory does not follow all of this."""

    def __init__(self, old: Database, version: int, new: Store, on_progress: Callable[[], None]) -> None:
        self._old, self._version, self._new, self._on_progress = old, version, new, on_progress
        self._spell = spelling_since(version)
        self._datasets: dict[str, DatasetRecord] = self._by_name(keys.DATASET, DatasetRecord)
        self._jobs: dict[str, JobRecord] = self._by_name(keys.JOB, JobRecord)
        self._shapes: list[Shape] = [shape for _, shape in self._old.read(keys.SHAPE, Shape)]
        upgraded = (upgrade(correction, version) for _, correction in self._old.read(keys.CORRECTION, Correction))
        self._corrections = Corrections(one for one in upgraded if isinstance(one, Correction))
        if version == 1:
            self._shapes = [_with_branches_marked(shape, self._datasets) for shape in self._shapes]
            self._datasets = {name: _as_format_2(name, record) for name, record in self._datasets.items()}

    def run(self) -> None:
        old, new = self._old, self._new
        new.fold_by(FoldSettings.model_validate(_meta(old, "fold")))
        new.jobs.update((name, replace(job, declarations=())) for name, job in self._jobs.items())
        self._write(self._marks_of_children())
        facts = self._facts()
        while batch := list(islice(facts, _BATCH)):
            apply_facts(new, batch)
            self._on_progress()
        jobs = ((name, replace(job, declarations=new.jobs[name].declarations)) for name, job in self._jobs.items())
        self._write((keys.JOB + name.encode(), msgpack.encode(job)) for name, job in jobs)
        self._write((keys.DATASET + name.encode(), msgpack.encode(record)) for name, record in self._records().items())
        self._write(self._versions())
        # Only now, since a void of some hours must not catch a fact that was told again with another time.
        corrections = self._corrections.on_record.items()
        self._write((keys.CORRECTION + name.encode(), msgpack.encode(one)) for name, one in corrections)
        rejections = ((place, upgrade(one, self._version)) for place, one in self._old.read(keys.REJECTION, Rejection))
        self._write((keys.REJECTION + place, msgpack.encode(one)) for place, one in rejections)
        self._write((prefix + key, value) for prefix in _UNCHANGED for key, value in old.scan(prefix))
        self._write((keys.META + key, value) for key, value in old.scan(keys.META) if key != b"version")
        if self._version == 1:  # It did not count these.
            totals = msgspec.convert(_meta(old, "totals") or {}, Totals)
            new.set_meta("totals", replace(totals, implausible=new.totals.implausible))

    def _by_name(self, prefix: bytes, kind: Any) -> dict[str, Any]:
        return {name.decode(): value for name, value in self._old.read(prefix, kind)}

    def _write(self, entries: _Entries) -> None:
        remaining = iter(entries)
        while batch := dict(islice(remaining, _BATCH)):
            self._new.database.write(batch)
            self._on_progress()

    def _marks_of_children(self) -> _Entries:
        for run_id, family in self._old.read(keys.RUN_FAMILY, RunFamily):
            if said := family.marks_from_children:
                yield keys.RUN_FAMILY + run_id, msgpack.encode(RunFamily(marks_from_children=said))

    def _facts(self) -> Iterator[Fact]:
        """Yield, in today's format, all that is applied anew."""
        version = self._version
        yield from upgrade_all([notice for _, notice in self._old.read(keys.NOTICE, CommandOrGap)], version)
        links = (link.name for record in self._datasets.values() for link in record.links)
        sources = (name for shape in self._shapes for write in shape.writes for name in write.column_inputs)
        yield from respellings(chain(self._datasets, links, sources), version)
        for stored in chain(
            (Blob(id=name.decode(), rows=Raw(rows)) for name, rows in self._old.scan(keys.BLOB)),
            (fact for _, fact in self._old.read(keys.OBSERVATION, DatasetFact)),
            (fact for _, family in self._old.read(keys.RUN_FAMILY, RunFamily) for fact in family.placeholder_events),
            self._runs(),
        ):
            fact = upgrade(stored, version)
            if isinstance(fact, DatasetFact) and self._corrections.voids_of(fact):
                continue  # A void of one spelling now covers the others.
            # Format 1 kept a run's first and last event only, so its attempts cannot be told apart.
            yield replace(fact, starts=False) if version == 1 and isinstance(fact, JobFact) else fact

    def _runs(self) -> Iterator[JobFact | DatasetFact]:
        for _, run in self._old.read(keys.RUN, RunRecord):
            # The family of a placeholder's run has kept its events as they were.
            if run.job == NO_JOB or run.declared or not self._jobs[run.job].placeholder:
                shape = self._shapes[run.shape if self._version == 1 else run.reported_shape]
                yield from _retold(run, shape, self._datasets, self._spell)

    def _name(self, stored: str) -> tuple[str, bool]:
        """Return the name that a dataset has today, and whether the policy now folds it into that."""
        spelled, _ = self._spell(stored)
        name = _said(self._new.folding, Mention(spelled)).name
        return name, name != spelled

    def _records(self) -> dict[str, DatasetRecord]:
        """Return the datasets' records under today's names, with what applying their runs anew has added."""
        records: dict[str, DatasetRecord] = {}
        for stored, record in self._datasets.items():
            name, _ = self._name(stored)
            record = self._relinked(name, record)
            for statement in filter(None, (record.writer_tags, record.reader_tags, record.reader_labels)):
                add_labels(record, statement.tags)
            if known := records.get(name):
                periods = [*(known.link_periods or {}).items(), *(record.link_periods or {}).items()]
                record = replace(join_datasets(known, record), link_periods=_joined(periods))
            records[name] = record
        for name in [link.name for record in records.values() for link in record.links]:
            records.setdefault(name, DatasetRecord())
        for name in records.keys() & self._new.datasets.keys():
            record, anew = records[name], self._new.datasets[name]
            record.table_format = max(record.table_format, anew.table_format)
            record.written |= anew.written
            if self._version == 1:
                record.named |= anew.named
                record.shown_to_exist = anew.shown_to_exist
                record.type = anew.type if anew.type and anew.type.value == "DBT_TEST" else record.type
        return records

    def _relinked(self, name: str, record: DatasetRecord) -> DatasetRecord:
        """Return the record with its links respelled, less those that an unlink of another spelling now covers."""
        if not record.links:
            return record
        links = tuple(sorted({Symlink(self._name(other)[0], kind) for other, kind in record.links}))
        kept = _said(self._corrections.unlinked, Mention(name, links=links)).links
        periods = ((self._name(other)[0], period) for other, period in (record.link_periods or {}).items())
        linked = {link.name for link in kept}
        return replace(record, links=kept, link_periods=_joined(pair for pair in periods if pair[0] in linked))

    def _versions(self) -> _Entries:
        """Yield when each version was reported, which a run that is told again does not show."""
        formers: dict[str, list[str]] = {}
        for stored in self._datasets:
            name, is_member = self._name(stored)
            if not is_member:
                formers.setdefault(name, []).append(stored)
        for name, spellings in formers.items():
            uses: dict[bytes, VersionUse] = {}
            for version, use in chain.from_iterable(
                self._old.read(keys.versions(one), VersionUse) for one in spellings
            ):
                uses[version] = join_version_uses(use, uses.get(version, use))
            yield from ((keys.versions(name) + version, msgpack.encode(use)) for version, use in uses.items())


def _retold(
    run: RunRecord, shape: Shape, datasets: Mapping[str, DatasetRecord], spell: Spelling
) -> Iterator[JobFact | DatasetFact]:
    """Yield facts that give this run, with its attempts. `shape` is what the run's own events reported.

    They do not say when in the run a dataset was first or last named, so they cannot rebuild the datasets' records.
    """
    inputs, outputs = _mentions(run, shape, datasets)
    if run.job == NO_JOB:
        # A restore comes back with the inspection that showed it.
        yield from (DatasetFact(time=run.start, dataset=said) for said in outputs if marks.RESTORED not in said.marks)
        return
    bare = JobFact(
        time=run.start,
        job=run.job,
        run="" if run.declared else run.id,
        parent=min(run.parents, default=None),
        notes=run.notes,
    )
    whole = replace(bare, inputs=inputs, outputs=outputs, streaming=shape.streaming, full_refresh=shape.full_refresh)
    yield whole
    if run.declared:
        return
    # Two events that spelled one output differently have each named it.
    all_claims = count_claims(replace(whole, outputs=tuple(replace(one, name=spell(one.name)[0]) for one in outputs)))
    milestones = run.milestones or tuple(_outcome(run, all_claims))
    for time, transition, claims in map(astuple, milestones):
        # Of an event that named only some outputs, all that counts is that it did not name them all.
        said = replace(whole if claims >= all_claims else bare, time=time)
        if transition is Transition.START:
            yield replace(said, starts=True)
        else:
            yield replace(said, state="complete" if transition is Transition.COMPLETE else "failed")
    if not milestones or milestones[-1].time < run.last_event:
        yield replace(bare, time=run.last_event)
    yield from (replace(bare, parent=parent) for parent in run.parents if parent != bare.parent)
    for field, statement in (("purpose", run.purpose), ("legal_basis", run.legal_basis)):
        if statement:
            key = field if statement.rank else f"tagged_{field}"
            yield replace(bare, time=statement.time, **{key: statement.value})


def _outcome(run: RunRecord, claims: int) -> Iterator[Milestone]:
    """Yield how a run of format 1 ended. That format kept no attempts."""
    if run.completed_at is not None:
        yield Milestone(run.completed_at, Transition.COMPLETE, claims)
    if run.failed:
        yield Milestone(run.last_event, Transition.FAIL, claims)


def _mentions(
    run: RunRecord, shape: Shape, datasets: Mapping[str, DatasetRecord]
) -> tuple[tuple[Mention, ...], tuple[Mention, ...]]:
    """Return the inputs and the outputs. A dataset of which the run gave several versions is mentioned for each."""
    erasures: dict[str, list[ErasedFor]] = defaultdict(list)
    for claim in run.erasures:
        erasures[claim.dataset].append(ErasedFor(claim.request, min(claim.requested_at, default=None)))
    past = set(shape.past_inputs)
    reads = {name: _known(name, datasets, reads_past=name in past) for name in shape.inputs}
    writes: dict[str, Mention] = {}
    more_inputs: list[Mention] = []
    more_outputs: list[Mention] = []
    for write in shape.writes:
        writes[write.dataset] = said = replace(
            _known(write.dataset, datasets),
            marks=write.marks,
            column_inputs=write.column_inputs,
            stated_inputs=write.stated_inputs,
            previous=min(write.previous, default=""),
            erasures=tuple(erasures[write.dataset]),
        )
        more_outputs += [replace(said, previous=other) for other in write.previous if other != said.previous]
    for kind, name, value in map(astuple, run.dataset_notes):
        mentions, more = (
            (reads, more_inputs) if kind == "input_version" or name not in writes else (writes, more_outputs)
        )
        field = "assertions" if kind == "assertions" else "version"
        noted = replace(mentions[name], **{field: value})
        if getattr(mentions[name], field):
            more.append(noted)
        else:
            mentions[name] = noted
    return (*reads.values(), *more_inputs), (*writes.values(), *more_outputs)


def _known(name: str, datasets: Mapping[str, DatasetRecord], reads_past: bool = False) -> Mention:
    """Return a mention with what an emitter's habits depend on, and only the dataset's record kept."""
    record = datasets.get(name, _UNKNOWN)
    kind = record.type.value if record.type else ""
    return Mention(name, type=kind, table_format=record.table_format, reads_past=reads_past)


def _meta(database: Database, name: str) -> Any:
    value = database.get(keys.META + name.encode())
    return None if value is None else msgpack.decode(value)


def _said(change: Callable[[DatasetFact], Fact], mention: Mention) -> Mention:
    """Return what a step on the way into the store makes of a mention."""
    return cast(DatasetFact, change(DatasetFact(time=0, dataset=mention))).dataset


def _joined(periods: Iterable[tuple[str, Period]]) -> dict[str, Period] | None:
    joined: dict[str, Period] = {}
    for name, period in periods:
        first, last = joined.get(name, period)
        joined[name] = Period(min(first, period.first), max(last, period.last))
    return joined or None


def _with_branches_marked(shape: Shape, datasets: dict[str, DatasetRecord]) -> Shape:
    """Mark the writes of a shape of format 1, which kept that a table has a branch, and not which runs wrote that."""
    mentions = (Mention(one.dataset, links=datasets[one.dataset].links, marks=one.marks) for one in shape.writes)
    writes = (
        replace(one, marks=output_without_ref(said).marks) for one, said in zip(shape.writes, mentions, strict=True)
    )
    return replace(shape, writes=tuple(writes))


def _as_format_2(name: str, record: DatasetRecord) -> DatasetRecord:
    """Fill in a record of format 1, which kept only the tags that stood and each job's latest column lineage."""
    for statement in filter(None, (record.writer_tags, record.reader_tags)):
        add_tags(record, statement.tags, statement.time)
    for job, (time, blob) in (record.columns or {}).items():
        add_lineage(record, blob, Sighting(time, job, ""))
    if (first := record.first_seen) and (record.links or record.writer_tags or first.job == NO_JOB):
        said = input_without_ref(Mention(name, links=record.links))
        record.links, record.table_format = said.links, said.table_format
        record.link_periods = {link.name: Period(first.time, first.time) for link in said.links} or None
        record.named = record.written = True
    return record
