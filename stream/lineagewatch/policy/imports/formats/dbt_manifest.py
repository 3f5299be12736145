"""The parts of dbt's manifest.json that we read. A manifest has tens of megabytes, and msgspec skips the rest."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from lineagewatch.common.times import DAY, HOUR, MINUTE
from lineagewatch.events.facets.base import text
from lineagewatch.policy.documents import PolicyError

_PERIODS = {"minute": MINUTE, "hour": HOUR, "day": DAY}
_TABLES = ("model", "seed", "snapshot", "source")


class _Labelled(Struct, kw_only=True, gc=False):
    meta: dict[str, Any] | None = None
    tags: tuple[str, ...] | str | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.tags,) if isinstance(self.tags, str) else self.tags or ()


class _Config(_Labelled, kw_only=True, gc=False):
    enabled: bool = True
    materialized: str | None = None
    store_failures: bool | None = None
    store_failures_as: str | None = None
    group: str | None = None


class _Constraint(Struct, gc=False):
    type: str = ""


class DbtColumn(_Labelled, kw_only=True, gc=False):
    name: str
    data_type: str | None = None
    config: _Labelled = msgspec.field(default_factory=_Labelled)
    constraints: tuple[_Constraint, ...] = ()


class _Age(Struct, gc=False):
    count: Annotated[float, Meta(ge=0, le=1e6)] | None = None
    period: str | None = None


class _Freshness(Struct, gc=False):
    warn_after: _Age | None = None
    error_after: _Age | None = None


class _Owner(Struct, frozen=True, gc=False):
    name: str | None = None
    email: tuple[str, ...] | str | None = None

    def __str__(self) -> str:
        return text(self.name or (next(iter(self.email), "") if isinstance(self.email, tuple) else self.email))


class _Parents(Struct, frozen=True, gc=False):
    nodes: tuple[str, ...] = ()


class _TestMetadata(Struct, gc=False):
    name: str | None = None


class DbtNode(_Labelled, kw_only=True, gc=False):
    """A model, seed, snapshot, test, source or exposure."""

    name: str
    resource_type: str = "exposure"
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    config: _Config = msgspec.field(default_factory=_Config)
    source_meta: dict[str, Any] | None = None
    columns: dict[str, DbtColumn] = msgspec.field(default_factory=dict)
    depends_on: _Parents = _Parents()
    freshness: _Freshness | None = None
    owner: _Owner = _Owner()
    test_metadata: _TestMetadata | None = None
    attached_node: str | None = None
    column_name: str | None = None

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

    @property
    def longest_age(self) -> int | None:
        """Return how old a source may get before dbt calls it an error, or else warns."""
        ages = (self.freshness.error_after, self.freshness.warn_after) if self.freshness else ()
        limits = (round((age.count or 0) * _PERIODS.get(age.period or "", 0)) for age in ages if age)
        return next(filter(None, limits), None)


class _Group(Struct):
    name: str
    owner: _Owner = _Owner()


class _Metadata(Struct):
    dbt_schema_version: str
    adapter_type: str | None = None


class _Header(Struct):
    metadata: _Metadata


class DbtManifest(_Header):
    nodes: dict[str, DbtNode]
    sources: dict[str, DbtNode] = msgspec.field(default_factory=dict)
    exposures: dict[str, DbtNode] = msgspec.field(default_factory=dict)
    groups: dict[str, _Group] | None = None


def manifest_in(content: str, file: str) -> DbtManifest | None:
    """Return the manifest, or None if the text is something else. Raises PolicyError for a damaged one."""
    try:
        if "/manifest/" not in msgspec.json.decode(content, type=_Header).metadata.dbt_schema_version:
            return None
    except (ValueError, RecursionError):
        return None
    try:
        return msgspec.json.decode(content, type=DbtManifest)
    except (ValueError, RecursionError) as error:
        raise PolicyError(f"{file} is no valid dbt manifest: {error}") from None
