"""Copies a store of format 1 into a new one, by folding its runs again as the facts that they came from."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from msgspec import Raw, msgpack
from msgspec.structs import replace

from lineagewatch.events.emitters.iceberg import input_without_ref, output_without_ref
from lineagewatch.events.facts import Blob, DatasetFact, ErasedFor, Fact, JobFact, Mention
from lineagewatch.events.names import respell
from lineagewatch.events.upgrade import respellings, upgrade
from lineagewatch.state import keys
from lineagewatch.state.columns.lineage import add_lineage
from lineagewatch.state.columns.tags import add_tags
from lineagewatch.state.database import Database
from lineagewatch.state.fold import fold
from lineagewatch.state.merge import join_datasets
from lineagewatch.state.records import NO_JOB, DatasetRecord, JobRecord, RunRecord, Shape, Sighting, Totals, Write
from lineagewatch.state.store import CommandOrGap, Store

_UNCHANGED = (keys.REJECTION, keys.RETRY, keys.PIECE)
_BATCH = 8000


def copy_format_1(old: Database, new: Store, on_progress: Callable[[], None]) -> None:
    """Fill an empty store. It must be opened anew afterwards, as its memory does not follow all of this."""
    datasets: dict[str, DatasetRecord] = {name.decode(): one for name, one in _read(old, keys.DATASET, DatasetRecord)}
    shapes: list[Shape] = [shape for _, shape in _read(old, keys.SHAPE, Shape)]
    for name, job in _read(old, keys.JOB, JobRecord):
        new.jobs[name.decode()] = replace(job, declarations=())
    facts: Iterator[Fact] = chain(
        (notice for _, notice in _read(old, keys.NOTICE, CommandOrGap)),
        respellings(chain(datasets, (link.name for record in datasets.values() for link in record.links))),
        (Blob(id=name.decode(), rows=Raw(rows)) for name, rows in old.scan(keys.BLOB)),
        _dataset_facts(datasets),
        (fact for _, run in _read(old, keys.RUN, RunRecord) for fact in _run_facts(run, shapes[run.shape], datasets)),
    )
    while batch := list(islice(facts, _BATCH)):
        fold(new, map(_upgraded, batch))
        on_progress()
    _write(new, ((keys.JOB + name.encode(), msgpack.encode(job)) for name, job in new.jobs.items()))
    _write(new, _dataset_entries(datasets, new))
    _write(new, ((prefix + key, value) for prefix in _UNCHANGED for key, value in old.scan(prefix)))
    _write(new, ((keys.META + key, value) for key, value in old.scan(keys.META) if key != b"version"))
    totals = msgpack.decode(old.get(keys.META + b"totals") or msgpack.encode({}), type=Totals)
    new.set_meta("totals", replace(totals, implausible=new.totals.implausible))


def _read(old: Database, prefix: bytes, kind: Any) -> Iterator[tuple[bytes, Any]]:
    decode = msgpack.Decoder(kind).decode
    return ((key, decode(value)) for key, value in old.scan(prefix))


def _write(new: Store, entries: Iterable[tuple[bytes, bytes]]) -> None:
    remaining = iter(entries)
    while batch := dict(islice(remaining, _BATCH)):
        new.database.write(batch)


def _upgraded(fact: Fact) -> Fact:
    """Format 1 kept a run's first and last event only, so its attempts cannot be told apart."""
    fact = upgrade(fact)
    return replace(fact, starts=False) if isinstance(fact, JobFact) else fact


def _dataset_facts(datasets: dict[str, DatasetRecord]) -> Iterator[DatasetFact]:
    for name, record in datasets.items():
        if record.first_seen and (record.links or record.writer_tags or record.first_seen.job == NO_JOB):
            yield DatasetFact(
                time=record.first_seen.time, dataset=input_without_ref(Mention(name=name, links=record.links))
            )


def _marks(write: Write, record: DatasetRecord) -> tuple[str, ...]:
    """Return the write's marks. Format 1 kept that a table has a branch, and not which runs wrote to that."""
    return output_without_ref(Mention(name=write.dataset, links=record.links, marks=write.marks)).marks


def _run_facts(run: RunRecord, shape: Shape, datasets: dict[str, DatasetRecord]) -> Iterator[JobFact | DatasetFact]:
    outputs = [
        Mention(
            name=write.dataset,
            type=kind.value if (kind := datasets[write.dataset].type) else "",
            marks=_marks(write, datasets[write.dataset]),
            column_inputs=write.column_inputs,
            stated_inputs=write.stated_inputs,
            previous=previous,
            erasures=tuple(
                ErasedFor(claim.request, min(claim.requested_at, default=None))
                for claim in run.erasures
                if claim.dataset == write.dataset
            ),
        )
        for write in shape.writes
        for previous in write.previous or ("",)
    ]
    if run.job == NO_JOB:
        yield from (DatasetFact(time=run.start, dataset=output) for output in outputs)
        return
    first = JobFact(
        time=run.start,
        job=run.job,
        run="" if run.declared else run.id,
        inputs=tuple(Mention(name=name) for name in shape.inputs),
        outputs=tuple(outputs),
        streaming=shape.streaming,
        full_refresh=shape.full_refresh,
        notes=run.notes,
    )
    yield first
    if not run.declared:
        yield from _later_facts(run, JobFact(time=run.last_event, job=run.job, run=run.id, notes=run.notes), outputs)


def _later_facts(run: RunRecord, last: JobFact, outputs: list[Mention]) -> Iterator[JobFact]:
    yield replace(last, state="failed" if run.failed else "")
    if run.completed_at is not None:
        yield replace(last, time=run.completed_at, state="complete")
    for parent in run.parents:
        yield replace(last, parent=parent)
    for field, statement in (("purpose", run.purpose), ("legal_basis", run.legal_basis)):
        if statement:
            yield replace(
                last, time=statement.time, **{field if statement.rank else f"tagged_{field}": statement.value}
            )
    for kind, dataset, value in run.dataset_notes:
        said = Mention(name=dataset, assertions=value) if kind == "assertions" else Mention(name=dataset, version=value)
        written = any(output.name == dataset for output in outputs)
        if kind == "input_version" or not written:
            yield replace(last, inputs=(said,))
        else:
            yield replace(last, outputs=(said,))


def _dataset_entries(datasets: dict[str, DatasetRecord], new: Store) -> Iterator[tuple[bytes, bytes]]:
    """Yield the old records under today's names, with the fields that only folding the runs again could give."""
    kept: dict[str, DatasetRecord] = {}
    for stored, record in datasets.items():
        name, _ = respell(stored)
        kept[name] = join_datasets(kept[name], record) if name in kept else record
    for name, record in kept.items():
        folded = new.datasets.get(name) or DatasetRecord(named=True)
        record = replace(
            record,
            type=folded.type if folded.type and folded.type.value == "DBT_TEST" else record.type,
            links=folded.links,
            link_periods=folded.link_periods,
            table_format=folded.table_format,
            named=folded.named,
            written=folded.written,
            shown_to_exist=folded.shown_to_exist,
        )
        _recover_columns(record)
        yield keys.DATASET + name.encode(), msgpack.encode(record)


def _recover_columns(record: DatasetRecord) -> None:
    """Fill in a record of format 1, which kept only the tags that stood and each job's latest column lineage."""
    for statement in filter(None, (record.writer_tags, record.reader_tags)):
        add_tags(record, statement.tags, statement.time)
    for job, (time, blob) in (record.columns or {}).items():
        add_lineage(record, blob, Sighting(time, job, ""))
