"""Readers of the facets that sit on a dataset."""

from collections.abc import Sequence
from hashlib import blake2b

import msgspec
from msgspec import Raw, Struct

from lineagewatch.common.times import parse_moment
from lineagewatch.events import marks
from lineagewatch.events.facets.base import MEBIBYTE, Named, Scalar, facet, text
from lineagewatch.events.facts import Blob


def _blob(rows: Sequence[object]) -> Blob:
    content = msgspec.json.encode(rows)
    return Blob(blake2b(content, digest_size=12).hexdigest(), Raw(content))


class _Type(Struct):
    datasetType: str | None = None
    subType: str | None = None


@facet("datasetType", _Type)
def dataset_type(form: _Type) -> str:
    return "TEMPORARY" if text(form.subType).upper() == "TEMPORARY" else text(form.datasetType).upper()


class _Link(Named):
    type: str | None = None


class _Symlinks(Struct):
    identifiers: list[_Link | None] | None = None


@facet("symlinks", _Symlinks)
def symlinks(form: _Symlinks) -> tuple[tuple[tuple[str, str], ...], bool]:
    """The other names with their types, and whether any of them is only a partition."""
    links = [
        (*link.dataset(), text(link.type).upper())
        for link in form.identifiers or ()
        if link and link.namespace and link.name
    ]
    return tuple(sorted({(name, kind) for name, _, kind in links})), any(partial for _, partial, _ in links)


class _Column(Struct, gc=False):
    name: Scalar = None
    type: object = None
    fields: "list[_Column] | None" = None


class _Schema(Struct):
    fields: list[_Column] | None = None


def _columns(columns: list[_Column], prefix: str = "") -> list[tuple[str, str]]:
    rows = []
    for column in columns:
        name = prefix + text(column.name)
        rows.append((name, text(column.type)))
        if column.fields:
            rows += _columns(column.fields, text(f"{name}."))
    return rows


@facet("schema", _Schema, cache_bytes=64 * MEBIBYTE)
def schema(form: _Schema) -> Blob | None:
    return _blob(_columns(form.fields)) if form.fields else None


class _Assertion(Struct):
    success: bool
    assertion: Scalar = None
    column: Scalar = None


class _Assertions(Struct):
    assertions: list[_Assertion] | None = None


@facet("dataQualityAssertions", _Assertions)
def assertions(form: _Assertions) -> Blob | None:
    rows = [(text(one.assertion), text(one.column), one.success) for one in form.assertions or ()]
    return _blob(rows) if rows else None


class _Version(Struct):
    datasetVersion: Scalar = None


@facet("version", _Version)
def version(form: _Version) -> str:
    return text(form.datasetVersion)


class _Lifecycle(Struct):
    lifecycleStateChange: str
    previousIdentifier: Named | None = None


@facet("lifecycleStateChange", _Lifecycle)
def lifecycle(form: _Lifecycle) -> tuple[tuple[str, ...], str]:
    """Its marks, and the name before a rename."""
    mark = marks.BY_LIFECYCLE.get(form.lifecycleStateChange.strip().upper())
    if mark != marks.RENAME:
        return (mark,) if mark else (), ""
    previous, partial = (form.previousIdentifier or Named()).dataset()
    return (mark, marks.PARTIAL) if partial else (mark,), previous


class _Incremental(Struct):
    full_refresh: bool | None = None


class _DbtConfig(Struct):
    materialized: str | None = None
    incremental: _Incremental | None = None


class _DbtModel(Struct):
    config: _DbtConfig | None = None


@facet("dbt_model", _DbtModel)
def dbt_marks(form: _DbtModel) -> tuple[str, ...]:
    config = form.config or _DbtConfig()
    mark = marks.BY_MATERIALIZATION.get(text(config.materialized).lower())
    if not mark:
        return ()
    if not config.incremental or config.incremental.full_refresh is None:
        return (mark,)
    return mark, marks.DBT_ALWAYS_REFRESHED if config.incremental.full_refresh else marks.DBT_NEVER_REFRESHED


@facet("dbt_model", _DbtModel)
def dbt_type(form: _DbtModel) -> str:
    return "DBT_HELPER" if form.config and form.config.materialized in ("ephemeral", "test") else ""


class _Write(Struct):
    mode: str


@facet("lineagewatch_write", _Write)
def stated_append(form: _Write) -> bool:
    if form.mode != "append":
        raise ValueError("unknown mode")
    return True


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
    """Its rows, and the datasets that they name."""
    rows = []
    derivations = list((form.fields or {}).items())
    for column, derivation in [("", _Derivation(form.dataset)), *derivations] if form.dataset else derivations:
        if derivation is None:
            continue
        for source in derivation.inputFields or ():
            if source is None or not source.namespace or not source.name:
                continue
            direct, masked = column != "", derivation.transformationType == "MASKED"
            if source.transformations:
                copies = [step for step in source.transformations if step and step.type != "INDIRECT"]
                direct = direct and bool(copies)
                masked = masked or (bool(copies) and all(step.masking is True for step in copies))
            rows.append((text(column), source.dataset()[0], text(source.field), direct, masked))
    return (_blob(rows), tuple(sorted({row[1] for row in rows}))) if rows else None


class _Erasure(Struct):
    requestId: str | int
    requestedAt: object = None


@facet("lineagewatch_erasure", _Erasure)
def erasure(form: _Erasure) -> tuple[str, int | None, bool]:
    """The request id, when it was requested, and whether that time was readable."""
    if not (request := text(form.requestId)):
        raise ValueError("no request id")
    try:
        return request, None if form.requestedAt is None else parse_moment(text(form.requestedAt)), True
    except ValueError:
        return request, None, False
