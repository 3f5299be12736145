"""Turns one OpenLineage event into its facts."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import msgspec
from msgspec.structs import replace

from lineagewatch.common.cache import cached_by_size
from lineagewatch.events import marks
from lineagewatch.events.emitters.airflow import dropped_input
from lineagewatch.events.emitters.base import Emitter
from lineagewatch.events.emitters.databricks import with_mounts_resolved
from lineagewatch.events.emitters.registry import emitter_of, is_placeholder
from lineagewatch.events.envelope import (
    MAX_DATASETS,
    NO_DATASET_FACETS,
    NO_JOB_FACETS,
    NO_RUN_FACETS,
    Envelope,
    RawDataset,
    RawJob,
    Rejected,
    check_limits,
    identity_of,
    read_event,
    repair,
    time_of,
)
from lineagewatch.events.facets import base as facets
from lineagewatch.events.facets import job as job_facets
from lineagewatch.events.facets import lineage, own
from lineagewatch.events.facets.search import search_in
from lineagewatch.events.facts import Blob, DatasetFact, JobFact, Mention, Tag
from lineagewatch.events.gist import Repeat, has_gist, take_gist
from lineagewatch.events.mentions import MentionReader
from lineagewatch.events.names import dataset_name, job_name
from lineagewatch.events.stand_in import unsent
from lineagewatch.events.tags import classifies

__all__ = ["STATES", "Rejected", "decode", "decode_briefly"]

STATES: dict[str, Literal["complete", "failed"]] = {
    "COMPLETE": "complete",
    "FAIL": "failed",
    "ABORT": "failed",
}
_NOTED_TAGS = ("model_version", "code_version")
_ABOUT_THE_RUN = ("purpose", "legal_basis", *_NOTED_TAGS)
_FEW_DATASETS = 8
_BYTES_AN_OBJECT = 200

_Decoded = tuple[Repeat | JobFact | DatasetFact, Sequence[Blob]]


def decode(raw: bytes, wall_clock: int) -> tuple[JobFact | DatasetFact, list[Blob]]:
    """Return the event's fact, and the blobs that it names (which go first in the log). Raises only Rejected."""
    fact, blobs = decode_briefly(raw, wall_clock)
    return fact.whole() if isinstance(fact, Repeat) else fact, list(blobs)


def decode_briefly(raw: bytes, wall_clock: int) -> _Decoded:
    """Do as `decode`, but leave a Repeat in its parts, if nothing of the event was skipped."""
    check_limits(raw)
    try:
        try:
            return _read(read_event(raw), wall_clock, [])
        except (msgspec.DecodeError, UnicodeDecodeError):
            skipped: list[str] = []
            return _read(read_event(repair(raw, skipped)), wall_clock, skipped)
    except RecursionError:
        raise Rejected("the JSON is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise Rejected(f"not an OpenLineage event: {error}") from None


def _read(event: Envelope, wall_clock: int, skipped: list[str]) -> _Decoded:
    if event.lineagewatch_unsent:
        raise unsent(event.lineagewatch_unsent)
    if event.lineagewatch_cleaned:
        raise Rejected("a cleaned copy lacks evidence that its event has: send it with `rejected retry --file`")
    time = time_of(event, wall_clock)
    if event.job is None:
        if event.run is not None or event.dataset is None:
            raise Rejected("missing: an event needs a job or, without a run, a dataset", "job")
        reader = MentionReader(time, skipped)
        return _dataset_fact(event.dataset, reader), reader.blobs
    fact, blobs = _read_job(event, time)
    if isinstance(fact, Repeat):
        if not (skipped or fact.gist.skipped or _has_many_datasets(fact.gist)):
            return fact, blobs
        fact = fact.whole()
    if _has_many_datasets(fact):
        # Ten thousand partitions of one table are one input.
        fact = replace(fact, inputs=tuple(dict.fromkeys(fact.inputs)), outputs=tuple(dict.fromkeys(fact.outputs)))
        if (count := len(fact.inputs) + len(fact.outputs)) > MAX_DATASETS:
            side = "inputs" if len(fact.inputs) > len(fact.outputs) else "outputs"
            raise Rejected(f"the event names {count:,} datasets, and the limit is {MAX_DATASETS:,}", side)
    if skipped:
        fact = replace(fact, skipped=tuple(sorted({*fact.skipped, *skipped})))
    return fact, blobs


def _has_many_datasets(fact: JobFact) -> bool:
    return len(fact.inputs) > _FEW_DATASETS or len(fact.outputs) > _FEW_DATASETS


def _read_job(event: Envelope, time: int) -> tuple[Repeat | JobFact, list[Blob]]:
    """Read a job's event, by way of its gist if it has one."""
    emitter, run = emitter_of(event), _run_id(event)
    if (event.run and not run) or not has_gist(event):
        fact, blobs = _read_whole(event, emitter, time)
        return emitter.mend(fact), blobs
    state, starts, midway = _progress(event, run)
    emitter.generalise(event)
    gist, parent, versions = take_gist(event)
    fact, blobs = _read_gist(gist)
    return Repeat(fact, emitter, time, run, state, starts, midway, parent, versions), blobs


def _bytes_held(read: tuple[JobFact, list[Blob]]) -> int:
    """Return the most that they take in memory, which is when they share nothing with others."""
    fact, _ = read
    return len(msgspec.json.encode(read)) + _BYTES_AN_OBJECT * (2 + len(fact.inputs) + len(fact.outputs))


@partial(cached_by_size, capacity=256 * facets.MEBIBYTE, size_of=_bytes_held)  # about 100,000 jobs
def _read_gist(gist: bytes) -> tuple[JobFact, list[Blob]]:
    event = read_event(gist)
    return _read_whole(event, emitter_of(event), 0)


def _read_whole(event: Envelope, emitter: Emitter, time: int) -> tuple[JobFact, list[Blob]]:
    assert event.job is not None
    reader = MentionReader(time, [])
    fact = with_mounts_resolved(emitter.read(_job_fact(event, event.job, reader), event, reader), event, reader)
    if reader.skipped or reader.implausible:
        fact = replace(fact, skipped=tuple(sorted(set(reader.skipped))), implausible=reader.implausible)
    return fact, reader.blobs


def _run_id(event: Envelope) -> str:
    return facets.text(event.run.runId).lower() if event.run else ""


def _progress(event: Envelope, run: str) -> tuple[Literal["complete", "failed", ""], bool, bool]:
    """Return the fact's `state`, `starts` and `midway`."""
    event_type = event.eventType.strip().upper() if isinstance(event.eventType, str) else ""
    return STATES.get(event_type, ""), event_type == "START" and bool(run), event_type in ("RUNNING", "OTHER")


def _dataset_fact(dataset: RawDataset, reader: MentionReader) -> DatasetFact:
    name, is_part = dataset_name(*identity_of(dataset, "dataset"))
    mention = reader.output(dataset, name, is_part)
    of, skipped = dataset.facets or NO_DATASET_FACETS, reader.skipped
    if search := search_in(of, dataset.name or "", name, reader.time, skipped):
        return DatasetFact(time=reader.time, dataset=Mention(name, links=mention.links), search=search)
    inspection = own.inspection(of.lineagewatch_inspection, skipped)
    probe = own.probe(of.lineagewatch_probe, skipped)
    purged_before = own.purged_before(of.lineagewatch_purge, skipped)
    if probe and probe.started > reader.time:
        probe = replace(probe, started=reader.time)
    if inspection and inspection.format in ("delta", "iceberg"):
        mention = replace(mention, table_format=inspection.format)
    return DatasetFact(
        time=reader.time,
        dataset=mention,
        skipped=tuple(sorted(set(skipped))),
        inspection=inspection,
        probe=probe,
        purged_before=None if purged_before is None else min(purged_before, reader.time),
    )


def _job_fact(event: Envelope, job: RawJob, reader: MentionReader) -> JobFact:
    """Read the event as the specification means it. Its emitter's habits come afterwards."""
    name, skipped = job_name(*identity_of(job, "job")), reader.skipped
    of_job = job.facets or NO_JOB_FACETS
    of_run = (event.run and event.run.facets) or NO_RUN_FACETS
    run = _run_id(event)
    run_marks: tuple[str, ...] = ()
    if event.run and not run:
        run, run_marks = f"without-id-{reader.time}", (marks.NO_RUN_ID,)
        skipped.append("runId")

    run_tags, model_tags = facets.sourced_tags(of_run.tags, skipped) or ((), ())
    tags = (facets.sourced_tags(of_job.tags, skipped) or ((), ()))[0] + run_tags
    streaming, notes = job_facets.job_type(of_job.jobType, skipped) or (False, ())
    notes += job_facets.code_location(of_job.sourceCodeLocation, skipped) or ()
    notes += job_facets.provenance(of_run.cordata_provenance, skipped) or ()
    notes += tuple((tag.key, tag.value) for tag in tags if tag.key in _NOTED_TAGS and tag.value)
    purpose, legal_basis = job_facets.processing(of_job.processing, skipped) or ("", "")
    stated = lineage.inputs_by_output(of_job.lineage, skipped) or {}
    inputs, outputs = _datasets(event, reader, run_marks, _about_data(model_tags), stated)
    state, starts, midway = _progress(event, run)
    return JobFact(
        time=reader.time,
        job=name,
        run=run,
        state=state,
        inputs=inputs,
        outputs=outputs,
        parent=job_facets.parent(of_run.parent, skipped),
        streaming=streaming,
        full_refresh=job_facets.full_refresh(of_run.dbt_run, skipped) or False,
        purpose=purpose,
        legal_basis=legal_basis,
        tagged_purpose=_tagged(tags, "purpose"),
        tagged_legal_basis=_tagged(tags, "legal_basis"),
        owners=facets.owners(of_job.ownership, skipped),
        notes=notes,
        starts=starts,
        placeholder=is_placeholder(job.name),
        midway=midway,
    )


def _datasets(
    event: Envelope,
    reader: MentionReader,
    run_marks: tuple[str, ...],
    model_tags: tuple[Tag, ...],
    stated: dict[str, tuple[str, ...]],
) -> tuple[tuple[Mention, ...], tuple[Mention, ...]]:
    """Read the inputs and the outputs."""
    inputs, outputs = [], []
    for index, dataset in enumerate(event.outputs or ()):
        if dataset is not None:
            name, is_part = dataset_name(*identity_of(dataset, "outputs", index))
            outputs.append(reader.output(dataset, name, is_part, run_marks, model_tags, stated.get(name)))
    for index, dataset in enumerate(event.inputs or ()):
        if dataset is None:
            continue
        name, _ = dataset_name(*identity_of(dataset, "inputs", index))
        if dropped := dropped_input(dataset, reader, run_marks):
            outputs.append(dropped)
        else:
            inputs.append(reader.input(dataset, name))
    if stated:
        listed = {output.name for output in outputs}
        outputs += (
            Mention(name=output, marks=run_marks, stated_inputs=sources)
            for output, sources in stated.items()
            if output not in listed
        )
    return tuple(inputs), tuple(outputs)


def _about_data(model_tags: tuple[Tag, ...]) -> tuple[Tag, ...]:
    """Pick a dbt model's tags for its table. One that is only tagged `nightly` must not wipe a catalogue's tags."""
    return tuple(tag for tag in model_tags if tag.key not in _ABOUT_THE_RUN) if classifies(model_tags) else ()


def _tagged(tags: tuple[Tag, ...], key: str) -> str:
    return next((tag.value for tag in tags if tag.key == key and tag.value), "")
