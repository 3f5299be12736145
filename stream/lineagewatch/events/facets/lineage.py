"""Readers of the facets that say what fed a dataset or its columns."""

from msgspec import Struct

from lineagewatch.events.facets.base import MEBIBYTE, Named, facet, text
from lineagewatch.events.facets.dataset import blob_of
from lineagewatch.events.facts import Blob


class _Transformation(Struct, gc=False):
    type: object = None
    masking: object = None


class _Source(Named, gc=False):
    field: object = None
    transformations: list[_Transformation | None] | None = None


class _Derivation(Struct, gc=False):
    inputFields: list[_Source | None] | None = None
    transformationType: object = None


class _ColumnLineage(Struct):
    fields: dict[str, _Derivation | None] | None = None
    dataset: list[_Source | None] | None = None


@facet("columnLineage", _ColumnLineage, cache_bytes=128 * MEBIBYTE)
def column_lineage(form: _ColumnLineage) -> tuple[Blob, tuple[str, ...]] | None:
    """Return the rows of the column lineage, and the datasets that they name."""
    rows = []
    datasets = set()
    derivations = list((form.fields or {}).items())
    for column, derivation in [("", _Derivation(form.dataset)), *derivations] if form.dataset else derivations:
        if derivation is None:
            continue
        for source in derivation.inputFields or ():
            if source is None or not source.is_named():
                continue
            direct, masked = column != "", derivation.transformationType == "MASKED"
            if source.transformations:
                copies = [step for step in source.transformations if step and step.type != "INDIRECT"]
                direct = direct and bool(copies)
                masked = masked or (bool(copies) and all(step.masking is True for step in copies))
            dataset, _ = source.dataset()
            datasets.add(dataset)
            rows.append((text(column), dataset, text(source.field), direct, masked))
    return (blob_of(rows), tuple(sorted(datasets))) if rows else None


class _Entity(Named):
    type: str | None = None


class _Field(Struct):
    inputs: list[_Entity] | None = None


class _Entry(_Entity):
    inputs: list[_Entity] | None = None
    fields: dict[str, _Field] | None = None

    def is_silent(self) -> bool:
        return self.inputs is None and not self.fields

    def sources(self) -> list[_Entity]:
        by_field = (source for field in (self.fields or {}).values() for source in field.inputs or ())
        return [*(self.inputs or ()), *by_field]


class _JobLineage(Struct):
    entries: list[_Entry] | None = None


def _datasets(sources: list[_Entity]) -> tuple[str, ...] | None:
    """Name the sources. With a job among them, whatever that job read may be there, so nothing is stated."""
    if any(source.type == "JOB" for source in sources):
        return None
    return tuple(sorted({source.dataset()[0] for source in sources}))


@facet("lineage", _JobLineage)
def inputs_by_output(form: _JobLineage) -> dict[str, tuple[str, ...]]:
    """Return the inputs of each output that the job's `lineage` facet has an entry for."""
    sources: dict[str, list[_Entity]] = {}
    for entry in form.entries or ():
        if entry.type != "JOB" and not entry.is_silent():
            sources.setdefault(entry.dataset()[0], []).extend(entry.sources())
    return {output: inputs for output, listed in sources.items() if (inputs := _datasets(listed)) is not None}


@facet("lineage", _Entry)
def stated_inputs(form: _Entry) -> tuple[str, ...] | None:
    """Return the inputs that a dataset's own `lineage` facet states."""
    return None if form.is_silent() else _datasets(form.sources())
