"""Turns what was declared into OpenLineage events. Whatever nobody said is left out."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from openlineage.client import event_v2 as spec
from openlineage.client.facet_v2 import tags_run

from lineagewatch_emit.sender import log
from lineagewatch_emit.values import Mode, Name, StatedTag, name_of, rfc3339
from lineagewatch_emit.version import VERSION

PRODUCER = f"urn:lineagewatch:emit:{VERSION}"

_standard = "https://openlineage.io/spec/facets/{0}/{1}.json#/$defs/{1}".format
_ASSERTIONS = _standard("1-1-0", "DataQualityAssertionsDatasetFacet")
_DATASET_OWNERS = _standard("1-0-1", "OwnershipDatasetFacet")
_DATASET_TAGS = _standard("1-0-0", "TagsDatasetFacet")
_DATASET_TYPE = _standard("1-0-1", "DatasetTypeDatasetFacet")
_ERROR = _standard("1-0-1", "ErrorMessageRunFacet")
_JOB_OWNERS = _standard("1-0-1", "OwnershipJobFacet")
_PARENT = _standard("1-1-0", "ParentRunFacet")
_LIFECYCLE = _standard("1-0-1", "LifecycleStateChangeDatasetFacet")
_SCHEMA = _standard("1-2-0", "SchemaDatasetFacet")
_SYMLINKS = _standard("1-0-1", "SymlinksDatasetFacet")
_VERSION = _standard("1-0-1", "DatasetVersionDatasetFacet")
_PROCESSING = "https://github.com/cordata-tech/qedro/blob/main/schemas/openlineage-art30-processing-facet.json"
_ERASURE = "urn:lineagewatch:erasure-facet:1"
_WRITE = "urn:lineagewatch:write-facet:1"

Facets = dict[str, Any]


@dataclass(frozen=True)
class ParentRun:
    """A run of another job. `root` is the run at the top, such as the DAG's."""

    job: Name
    id: str
    root: "ParentRun | None" = None


def parent_run() -> ParentRun | None:
    """Give the run that OPENLINEAGE_PARENT_ID names. A malformed value is logged, and fails no job."""
    return _named_by("OPENLINEAGE_PARENT_ID", _named_by("OPENLINEAGE_ROOT_PARENT_ID"))


def _named_by(variable: str, root: ParentRun | None = None) -> ParentRun | None:
    if not (text := os.environ.get(variable, "").strip()):
        return None
    job, _, run_id = text.rpartition("/")
    try:
        return ParentRun(name_of(job), str(UUID(run_id)), root)
    except ValueError:
        log.warning("%s is ignored: %r is not NAMESPACE/JOB/RUN_ID, with a UUID as its run id", variable, text)
        return None


@dataclass(frozen=True)
class Job:
    name: Name
    purpose: str | None = None
    legal_basis: str | None = None
    owner: str | None = None
    code_version: str | None = None
    model_version: str | None = None


@dataclass(frozen=True)
class ErasureRequest:
    id: str
    requested_at: datetime | None


@dataclass(frozen=True)
class AssertionResult:
    assertion: str
    column: str | None
    success: bool
    actual: str

    def __str__(self) -> str:
        subject = f"{self.assertion} on {self.column}" if self.column else self.assertion
        return f"{subject} {'passed' if self.success else 'failed'} ({self.actual})"


@dataclass
class Dataset:
    name: Name
    tags: list[StatedTag] = field(default_factory=list)
    version: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    owner: str | None = None
    mode: Mode | None = None
    erasures: tuple[ErasureRequest, ...] = ()
    declared: bool = False  # the run does not do the erasing, and only tells of it
    assertions: tuple[AssertionResult, ...] = ()


def run_event(
    state: str,
    run_id: str,
    job: Job,
    inputs: list[Dataset],
    outputs: list[Dataset],
    error: str | None = None,
    parent: ParentRun | None = None,
) -> spec.RunEvent:
    return spec.RunEvent(
        eventType=spec.RunState(state),
        eventTime=rfc3339(datetime.now(UTC)),
        producer=PRODUCER,
        run=spec.Run(run_id, _run_facets(job, error, parent) or None),
        job=spec.Job(*job.name, _job_facets(job) or None),
        inputs=[spec.InputDataset(*read.name, None, facets=dataset_facets(read) or None) for read in inputs] or None,
        outputs=[
            spec.OutputDataset(*write.name, _output_facets(write) or None, facets=dataset_facets(write) or None)
            for write in outputs
        ]
        or None,
    )


def dataset_event(
    name: Name, facets: Facets, at: datetime | None = None, link: Name | None = None
) -> spec.DatasetEvent:
    """Say something of a dataset, as of now or `at`. `link` is its name in a catalog."""
    if link:
        facets = facets | {"symlinks": facet(_SYMLINKS, identifiers=[{**link._asdict(), "type": "TABLE"}])}
    dataset = spec.StaticDataset(*name, facets=facets)
    return spec.DatasetEvent(eventTime=rfc3339(at or datetime.now(UTC)), producer=PRODUCER, dataset=dataset)


def facet(schema: str, **fields: object) -> dict[str, object]:
    """Make a facet. The client drops the fields that are None."""
    return {"_producer": PRODUCER, "_schemaURL": schema, **fields}


def _run_facets(job: Job, error: str | None, parent: ParentRun | None) -> Facets:
    facets: Facets = {}
    versions = {"code_version": job.code_version, "model_version": job.model_version}
    # The client merges its own run tags into this facet, so it has to be the client's class.
    if tags := [tags_run.TagsRunFacetFields(key, value, "USER") for key, value in versions.items() if value]:
        facets["tags"] = tags_run.TagsRunFacet(tags, producer=PRODUCER)
    if error:
        facets["errorMessage"] = facet(_ERROR, message=error, programmingLanguage="python")
    if parent:
        facets["parent"] = facet(
            _PARENT, **_run_and_job(parent), root=_run_and_job(parent.root) if parent.root else None
        )
    return facets


def _run_and_job(parent: ParentRun) -> Facets:
    return {"run": {"runId": parent.id}, "job": parent.job._asdict()}


def _job_facets(job: Job) -> Facets:
    facets: Facets = {}
    if job.purpose or job.legal_basis:
        facets["processing"] = facet(_PROCESSING, purpose=job.purpose, legal_basis=job.legal_basis)
    if job.owner:
        facets["ownership"] = facet(_JOB_OWNERS, owners=[{"name": job.owner}])
    return facets


def dataset_facets(dataset: Dataset) -> Facets:
    facets: Facets = {}
    if dataset.tags:
        tags = [{**tag._asdict(), "source": "USER"} for tag in dataset.tags]
        facets["tags"] = facet(_DATASET_TAGS, tags=tags)
    if dataset.version:
        facets["version"] = facet(_VERSION, datasetVersion=dataset.version)
    if dataset.columns:
        columns = [{"name": name, "type": kind} for name, kind in dataset.columns.items()]
        facets["schema"] = facet(_SCHEMA, fields=columns)
    if dataset.owner:
        facets["ownership"] = facet(_DATASET_OWNERS, owners=[{"name": dataset.owner}])
    if dataset.mode == "replace":
        facets["lifecycleStateChange"] = facet(_LIFECYCLE, lifecycleStateChange="OVERWRITE")
    if dataset.mode == "view":
        facets["datasetType"] = facet(_DATASET_TYPE, datasetType="VIEW")
    return facets


def _output_facets(dataset: Dataset) -> Facets:
    facets: Facets = {}
    if dataset.assertions:
        facets["dataQualityAssertions"] = facet(_ASSERTIONS, assertions=list(map(asdict, dataset.assertions)))
    if dataset.mode == "append":
        facets["lineagewatch_write"] = facet(_WRITE, mode="append")
    requests = [
        {"requestId": request.id, "requestedAt": rfc3339(request.requested_at) if request.requested_at else None}
        for request in dataset.erasures
    ]
    if requests:
        # A single request goes in the form that every release reads.
        listed = requests[0] if len(requests) == 1 else {"requests": requests}
        facets["lineagewatch_erasure"] = facet(_ERASURE, **listed, declared=dataset.declared or None)
    return facets
