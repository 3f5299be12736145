"""One OpenLineage event to its facts."""

from typing import Literal

import msgspec

from lineagewatch.common.times import DAY, format_time, parse_time
from lineagewatch.events import marks
from lineagewatch.events.envelope import (
    MAX_NAME_LENGTH,
    DatasetFacets,
    Envelope,
    JobFacets,
    RawDataset,
    RawJob,
    Rejected,
    RunFacets,
    check_limits,
    read_event,
    repair,
)
from lineagewatch.events.facets import base as facets
from lineagewatch.events.facets import dataset as dataset_facets
from lineagewatch.events.facets import job as job_facets
from lineagewatch.events.facts import Blob, DatasetFact, JobFact, Mention, Tag
from lineagewatch.events.names import dataset_name, job_name
from lineagewatch.events.tags import classifies

__all__ = ["Rejected", "decode"]

_STATES: dict[str, Literal["complete", "failed"]] = {
    "COMPLETE": "complete",
    "FAIL": "failed",
    "ABORT": "failed",
}
_NO_FACETS = DatasetFacets()
_NO_JOB_FACETS = JobFacets()
_NO_RUN_FACETS = RunFacets()
_NOTED_TAGS = ("model_version", "code_version")
_ABOUT_THE_RUN = ("purpose", "legal_basis", *_NOTED_TAGS)


def decode(raw: bytes, wall_clock: int) -> tuple[JobFact | DatasetFact, list[Blob]]:
    """The event's fact, and the blobs that it names (which go first in the log). Raises only Rejected."""
    check_limits(raw)
    try:
        try:
            return _Reader([]).event(read_event(raw), wall_clock)
        except (msgspec.DecodeError, UnicodeDecodeError):
            skipped: list[str] = []
            return _Reader(skipped).event(read_event(repair(raw, skipped)), wall_clock)
    except RecursionError:
        raise Rejected("the JSON is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise Rejected(f"not an OpenLineage event: {error}") from None


def _identity(holder: RawJob | RawDataset, path: str, index: int | None = None) -> tuple[str, str]:
    namespace, name = holder.namespace, holder.name
    if type(namespace) is not str or not namespace.strip():
        field, reason = "namespace", "missing, empty or not text"
    elif type(name) is not str or not name.strip():
        field, reason = "name", "missing, empty or not text"
    elif len(namespace) + len(name) > MAX_NAME_LENGTH:
        field, reason = "name", f"with its namespace, longer than {MAX_NAME_LENGTH:,} characters"
    else:
        return namespace, name
    raise Rejected(reason, f"{path}.{field}" if index is None else f"{path}[{index}].{field}")


def _time(event: Envelope, wall_clock: int) -> int:
    if not isinstance(event.eventTime, str):
        raise Rejected("missing or not text", "eventTime")
    try:
        time = parse_time(event.eventTime)
    except ValueError as error:
        raise Rejected(str(error), "eventTime") from None
    if time > wall_clock + DAY:
        raise Rejected(f"{format_time(time)} is more than 24 hours ahead of the clock", "eventTime")
    return time


def _tagged(tags: tuple[Tag, ...], key: str) -> str:
    return next((value for name, value, _ in tags if name == key and value), "")


class _Reader:
    def __init__(self, skipped: list[str]) -> None:
        self.skipped = skipped
        self.blobs: list[Blob] = []

    def event(self, event: Envelope, wall_clock: int) -> tuple[JobFact | DatasetFact, list[Blob]]:
        time = _time(event, wall_clock)
        if event.job is not None:
            return self._job(event, event.job, time), self.blobs
        if event.run is not None or event.dataset is None:
            raise Rejected("missing: an event needs a job or, without a run, a dataset", "job")
        name, partial = dataset_name(*_identity(event.dataset, "dataset"))
        mention = self._output(event.dataset, name, partial, {}, (), ())
        return DatasetFact(time, mention, tuple(self.skipped)), self.blobs

    def _job(self, event: Envelope, job: RawJob, time: int) -> JobFact:
        name = job_name(*_identity(job, "job"))
        skipped = self.skipped
        of_job = job.facets or _NO_JOB_FACETS
        of_run = (event.run and event.run.facets) or _NO_RUN_FACETS
        run = facets.text(event.run.runId).lower() if event.run else ""
        run_marks: tuple[str, ...] = ()
        if event.run and not run:
            run, run_marks = f"without-id-{time}", (marks.NO_RUN_ID,)
            skipped.append("runId")

        run_tags, model_tags = facets.sourced_tags(of_run.tags, skipped) or ((), ())
        tags = (facets.sourced_tags(of_job.tags, skipped) or ((), ()))[0] + run_tags
        # A model that is only tagged `nightly` must not wipe what a catalogue said of its table.
        about_data = model_tags if model_tags and classifies(model_tags) else ()
        model_tags = tuple(tag for tag in about_data if tag[0] not in _ABOUT_THE_RUN) if about_data else ()
        streaming, notes = job_facets.job_type(of_job.jobType, skipped) or (False, ())
        notes += job_facets.code_location(of_job.sourceCodeLocation, skipped) or ()
        notes += job_facets.provenance(of_run.cordata_provenance, skipped) or ()
        if tags:
            notes += tuple((key, value) for key, value, _ in tags if key in _NOTED_TAGS and value)
        purpose, legal_basis = job_facets.processing(of_job.processing, skipped) or ("", "")
        stated = job_facets.stated_inputs(of_job.lineage, skipped) or {}

        inputs = [
            self._input(dataset, dataset_name(*_identity(dataset, "inputs", index))[0])
            for index, dataset in enumerate(event.inputs or ())
            if dataset is not None
        ]
        outputs = [
            self._output(dataset, *dataset_name(*_identity(dataset, "outputs", index)), stated, run_marks, model_tags)
            for index, dataset in enumerate(event.outputs or ())
            if dataset is not None
        ]
        if stated:
            listed = {output.name for output in outputs}
            outputs += (
                Mention(output, marks=run_marks, stated_inputs=sources)
                for output, sources in stated.items()
                if output not in listed
            )
        return JobFact(
            time,
            name,
            run,
            _STATES.get(event.eventType.strip().upper(), "") if isinstance(event.eventType, str) else "",
            # Ten thousand partitions of one table are one input.
            tuple(dict.fromkeys(inputs) if len(inputs) > 8 else inputs),
            tuple(dict.fromkeys(outputs) if len(outputs) > 8 else outputs),
            job_facets.parent(of_run.parent, skipped),
            streaming,
            job_facets.full_refresh(of_run.dbt_run, skipped) or False,
            purpose,
            legal_basis,
            _tagged(tags, "purpose") if tags else "",
            _tagged(tags, "legal_basis") if tags else "",
            facets.owners(of_job.ownership, skipped),
            notes,
            tuple(sorted(set(skipped))) if skipped else (),
        )

    def _keep(self, blob: Blob | None) -> str:
        if blob is None:
            return ""
        self.blobs.append(blob)
        return blob.id

    def _input(self, dataset: RawDataset, name: str) -> Mention:
        if dataset.facets is None and dataset.inputFacets is None:
            return Mention(name)
        of, skipped = dataset.facets or _NO_FACETS, self.skipped
        checks = (dataset.inputFacets or _NO_FACETS).dataQualityAssertions or of.dataQualityAssertions
        tags = facets.sourced_tags(of.tags, skipped)
        links = dataset_facets.symlinks(of.symlinks, skipped) if of.symlinks else None
        kind = dataset_facets.dataset_type(of.datasetType, skipped) if of.datasetType else ""
        return Mention(
            name,
            tags[0] if tags else None,
            facets.owners(of.ownership, skipped) if of.ownership else None,
            (kind or dataset_facets.dbt_type(of.dbt_model, skipped) if of.dbt_model else kind) or "",
            links[0] if links else (),
            self._keep(dataset_facets.schema(of.schema, skipped)),
            self._keep(dataset_facets.assertions(checks, skipped)) if checks else "",
            (dataset_facets.version(of.version, skipped) if of.version else "") or "",
        )

    def _output(
        self,
        dataset: RawDataset,
        name: str,
        partial: bool,
        stated: dict[str, tuple[str, ...]],
        run_marks: tuple[str, ...],
        model_tags: tuple[Tag, ...],
    ) -> Mention:
        said = self._input(dataset, name)
        of, of_write, skipped = dataset.facets or _NO_FACETS, dataset.outputFacets or _NO_FACETS, self.skipped
        found, previous = dataset_facets.lifecycle(of.lifecycleStateChange, skipped) or ((), "")
        found += run_marks + (dataset_facets.dbt_marks(of.dbt_model, skipped) or ())
        if said.links:
            partial |= (dataset_facets.symlinks(of.symlinks, skipped) or ((), False))[1]
        # Even a malformed subset facet says that the write was not whole.
        if partial or (of_write.subset and bytes(of_write.subset) != b"null"):
            found += (marks.PARTIAL,)
        if said.type == "VIEW":
            found += (marks.VIEW,)
        if dataset_facets.stated_append(of_write.lineagewatch_write, skipped):
            found += (marks.APPEND,)
        erasures: tuple[tuple[str, int | None], ...] = ()
        if erasure := dataset_facets.erasure(of_write.lineagewatch_erasure or of.lineagewatch_erasure, skipped):
            erasures, found = (erasure[:2],), (*found, marks.ERASURE)
            if not erasure[2]:
                skipped.append("lineagewatch_erasure")
        columns, column_inputs = dataset_facets.column_lineage(of.columnLineage, skipped) or (None, ())
        checks = dataset_facets.assertions(of_write.dataQualityAssertions, skipped)
        return Mention(
            name,
            tuple(sorted({*(said.tags or ()), *model_tags})) if model_tags else said.tags,
            said.owners,
            said.type,
            said.links,
            said.schema,
            self._keep(checks) or said.assertions,
            said.version,
            tuple(sorted(set(found))) if len(found) > 1 else found,
            self._keep(columns),
            column_inputs,
            stated.get(name),
            previous,
            erasures,
        )
