"""Takes out of a job's event what differs from run to run, so that the rest, its gist, is read only once.

Invariant: the gist is an event too, and its fact is that of the whole event, but for what `Repeat` puts back.
"""

from functools import lru_cache
from typing import Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from lineagewatch.events.emitters.base import Emitter
from lineagewatch.events.emitters.databricks import only_mounts
from lineagewatch.events.envelope import ABSENT, MAX_NAME_LENGTH, NO_DATASET_FACETS, Envelope, RawDataset
from lineagewatch.events.facets import dataset as dataset_facets
from lineagewatch.events.facets import job as job_facets
from lineagewatch.events.facts import JobFact, Mention, Parent
from lineagewatch.events.names import dataset_name

_ANY_RUN = "any"
_ANY_SUBSET = Raw(b"{}")
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)

_encode = msgspec.json.Encoder().encode


class Repeat(Struct, gc=False):
    """An event's fact in two parts: that of its gist, which all its like share, and what was taken out."""

    gist: JobFact
    emitter: Emitter
    time: int
    run: str
    state: Literal["complete", "failed", ""]
    starts: bool
    midway: bool
    parent: Parent | None
    versions: tuple[str, ...]  # The gist has the place in these for each.

    def whole(self) -> JobFact:
        gist = self.gist
        fact = replace(
            gist,
            time=self.time,
            run=self.run,
            state=self.state,
            starts=self.starts,
            midway=self.midway,
            parent=self.parent,
            inputs=self._with_versions(gist.inputs) if self.versions else gist.inputs,
            outputs=self._with_versions(gist.outputs) if self.versions else gist.outputs,
        )
        return self.emitter.mend(fact)

    def _with_versions(self, mentions: tuple[Mention, ...]) -> tuple[Mention, ...]:
        return tuple(
            [replace(one, version=self.versions[int(one.version)]) if one.version else one for one in mentions]
        )


def has_gist(event: Envelope) -> bool:
    """Tell whether other runs may say the same. Erasures and Iceberg's reports never repeat."""
    for dataset in (*(event.inputs or ()), *(event.outputs or ())):
        for of in (dataset.facets, dataset.inputFacets, dataset.outputFacets) if dataset else ():
            if of and (of.lineagewatch_erasure or of.icebergScanReport or of.icebergCommitReport):
                return False
    return True


def take_gist(event: Envelope) -> tuple[bytes, Parent | None, tuple[str, ...]]:
    """Return the gist as JSON, and the parent and the versions that were taken out.

    The event is changed into the gist. A malformed facet stays, for its reader to report.
    """
    event.eventTime, parent = None, None
    versions: list[str] = []
    if event.run:
        event.run.runId = _ANY_RUN
        if of_run := event.run.facets:
            if of_run.parent and (parent := job_facets.parent(of_run.parent, [])):
                of_run.parent = _any_run_of(parent.job)
            if of_run.environment:
                of_run.environment = only_mounts(of_run.environment, []) or of_run.environment
    for dataset in (*(event.inputs or ()), *(event.outputs or ())):
        if dataset:
            _generalise(dataset, versions)
    return _encode(event), parent, tuple(versions)


def _generalise(dataset: RawDataset, versions: list[str]) -> None:
    if type(dataset.name) is str and "=" in dataset.name and type(dataset.namespace) is str:
        dataset.name = _any_partition(dataset.namespace, dataset.name)
    if (of := dataset.facets) and of.version and (version := dataset_facets.version(of.version, [])):
        of.version = _version_at(len(versions))
        versions.append(version)
    if dataset.inputFacets:
        dataset.inputFacets.subset = ABSENT
    if of_write := dataset.outputFacets:
        if of_write.subset and bytes(of_write.subset) != b"null":
            of_write.subset = _ANY_SUBSET
        elif of_write == NO_DATASET_FACETS:  # It had only statistics, which the run's START lacks.
            dataset.outputFacets = None


@lru_cache(maxsize=4096)
def _any_run_of(job: str) -> Raw:
    namespace, _, name = job.partition("/")
    return Raw(_encode({"run": {"runId": _ANY_RUN}, "job": {"namespace": namespace, "name": name}}))


@lru_cache(maxsize=256)
def _version_at(place: int) -> Raw:
    return Raw(b'{"datasetVersion":"%d"}' % place)


def _any_partition(namespace: str, name: str) -> str:
    """Return the name with the same digits for every day and hour, if those only select a part of the dataset."""
    if len(namespace) + len(name) > MAX_NAME_LENGTH:
        return name
    key, _, values = name.partition("=")
    general = f"{key}={values.translate(_DIGITS_AS_ZERO)}"
    return general if dataset_name(namespace, general) == dataset_name(namespace, name) else name
