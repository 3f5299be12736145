"""Reads dbt's manifest.json. Datasets and jobs get the names that `dbt-ol` gives them."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from lineagewatch.common.graphs import reachable
from lineagewatch.common.times import DAY, HOUR, MINUTE
from lineagewatch.events.facets.base import text
from lineagewatch.events.facts import Tag
from lineagewatch.events.names import job_name
from lineagewatch.policy.imports.model import DeclaredColumn, DeclaredDataset, DeclaredInput, DeclaredJob
from lineagewatch.policy.imports.source import Foreign, ImportedDocument, ImportSource, value_of, without
from lineagewatch.policy.model import Texts

_PERIODS = {"minute": MINUTE, "hour": HOUR, "day": DAY}
_TABLES = ("model", "seed", "snapshot", "source")
_OWNER_KEYS = ("owner", "owner.name", "owner.email")


class _Config(Foreign):
    enabled: bool = True
    materialized: str = ""
    store_failures: bool = False
    store_failures_as: str = ""
    group: str = ""
    meta: dict[str, Any] = Field(default_factory=dict)
    tags: Texts = ()


class _Labels(Foreign):
    meta: dict[str, Any] = Field(default_factory=dict)
    tags: Texts = ()


class _Constraint(Foreign):
    type: str = ""


class _Column(_Labels):
    name: str
    data_type: str = ""
    config: _Labels = _Labels()
    constraints: tuple[_Constraint, ...] = ()


class _Age(Foreign):
    count: float = Field(0, ge=0, le=1e6)
    period: str = ""


class _Freshness(Foreign):
    warn_after: _Age = _Age()
    error_after: _Age = _Age()


class _Owner(Foreign):
    name: str = ""
    email: Texts = ()

    def __str__(self) -> str:
        return text(self.name or next(iter(self.email), ""))


class _Parents(Foreign):
    nodes: tuple[str, ...] = ()


class _TestMetadata(Foreign):
    name: str = ""


class _Node(_Labels):
    resource_type: str = "exposure"
    name: str
    database: str = ""
    schema_name: str = Field("", alias="schema")
    alias: str = ""
    identifier: str = ""
    config: _Config = _Config()
    source_meta: dict[str, Any] = Field(default_factory=dict)
    columns: dict[str, _Column] = Field(default_factory=dict)
    depends_on: _Parents = _Parents()
    freshness: _Freshness = _Freshness()
    owner: _Owner = _Owner()
    test_metadata: _TestMetadata = _TestMetadata()
    attached_node: str = ""
    column_name: str = ""

    @property
    def kind(self) -> str:
        """Return `table`, `view`, or "" if the node leaves nothing in the warehouse."""
        config = self.config
        if self.resource_type == "test":
            stored_as = config.store_failures_as or ("table" if config.store_failures else "")
        else:
            stored_as = (config.materialized or "table") if self.resource_type in _TABLES else ""
        if stored_as in ("", "ephemeral") or not config.enabled:
            return ""
        return "view" if stored_as == "view" else "table"


class _Group(Foreign):
    name: str
    owner: _Owner = _Owner()


class _Metadata(Foreign):
    adapter_type: str = ""


class _Manifest(Foreign):
    metadata: _Metadata
    nodes: dict[str, _Node]
    sources: dict[str, _Node] = Field(default_factory=dict)
    exposures: dict[str, _Node] = Field(default_factory=dict)
    groups: dict[str, _Group] = Field(default_factory=dict)


def recognises(keys: Mapping[str, Any]) -> bool:
    metadata = keys.get("metadata")
    return isinstance(metadata, dict) and "/manifest/" in str(metadata.get("dbt_schema_version"))


def read(document: ImportedDocument, source: ImportSource) -> Iterator[DeclaredDataset | DeclaredJob]:
    manifest = document.shaped(_Manifest)
    nodes = {**manifest.sources, **manifest.nodes, **manifest.exposures}
    store = "bigquery" if manifest.metadata.adapter_type == "bigquery" else ""
    names = {
        key: source.dataset(node.database, node.schema_name, node.alias or node.identifier or node.name, store=store)
        for key, node in nodes.items()
        if node.kind
    }
    group_owners = {group.name: str(group.owner) for group in manifest.groups.values()}
    never_null = {
        (node.attached_node or next(iter(node.depends_on.nodes), ""), node.column_name.lower())
        for node in nodes.values()
        if node.test_metadata.name == "not_null"
    }

    def parents(key: str) -> tuple[str, ...]:
        return nodes[key].depends_on.nodes if key in nodes else ()

    for key, node in nodes.items():
        if key not in names and key not in manifest.exposures:
            continue
        tags = source.tags({**node.source_meta, **node.config.meta, **node.meta}, (*node.tags, *node.config.tags))
        owner = str(node.owner) or value_of(tags, *_OWNER_KEYS) or group_owners.get(node.config.group, "")
        if key in names:
            yield DeclaredDataset(
                name=names[key],
                file=source.file,
                tags=(*without(tags, "purpose", "legal_basis", *_OWNER_KEYS), *_column_tags(node, source)),
                columns=tuple(
                    _column(column, (key, column.name.lower()) in never_null) for column in node.columns.values()
                ),
                owner=owner,
                view=node.kind == "view",
                expect_every=_micros(node.freshness.error_after) or _micros(node.freshness.warn_after),
            )
        if key not in manifest.sources:
            # An ephemeral model is no dataset: what it reads, its readers read.
            read_nodes = {*parents(key), *reachable(parents(key), lambda up: () if up in names else parents(up))}
            yield DeclaredJob(
                name=job_name("dbt", key),
                file=source.file,
                inputs=tuple(map(DeclaredInput, sorted({names[up] for up in read_nodes if up in names}))),
                outputs=(names[key],) if key in names else (),
                other_names=_job_names(key, node),
                purpose=value_of(tags, "purpose"),
                legal_basis=value_of(tags, "legal_basis"),
                owner=owner,
                domain=value_of(tags, "domain"),
                emits=key in names,
            )


def _job_names(key: str, node: _Node) -> tuple[str, ...]:
    """Return the node's id, as with structured logs, and the names that `dbt-ol` makes up without them."""
    if not node.kind:
        return ()
    plain = f"{node.database or None}.{node.schema_name}.{key.partition('.')[2]}"
    step = "snapshot" if node.resource_type == "snapshot" else "run"
    return key, plain, f"{plain}.build.{step}"


def _column_tags(node: _Node, source: ImportSource) -> Iterator[Tag]:
    for column in node.columns.values():
        yield from source.tags({**column.config.meta, **column.meta}, (*column.tags, *column.config.tags), column.name)


def _column(column: _Column, tested: bool) -> DeclaredColumn:
    required = tested or any(constraint.type in ("not_null", "primary_key") for constraint in column.constraints)
    return DeclaredColumn(text(column.name), text(column.data_type), False if required else None)


def _micros(age: _Age) -> int | None:
    return round(age.count * _PERIODS.get(age.period, 0)) or None
