"""Holds a tag-based grant against the columns of a dataset."""

from collections.abc import Iterable
from typing import Literal

from lineagewatch.queries.catalog.briefs import standing_tags
from lineagewatch.queries.lineage.derivations import schema_of
from lineagewatch.rules.engine import Engine

Reached = Literal["yes", "no", "unknown"]

#: Stands for the columns of a dataset whose names nobody has reported.
OTHER_COLUMNS = "*"

TagValues = dict[str, set[str]]


def parse_grant(terms: Iterable[str]) -> TagValues:
    """Read terms of the form KEY=VALUE,VALUE into the allowed values of each key, in lower case."""
    allowed: TagValues = {}
    for term in terms:
        key, _, listed = term.lower().partition("=")
        values = {value.strip() for value in listed.split(",")} - {""}
        if not key.strip() or not values:
            raise ValueError(f"{term!r} is not KEY=VALUE or KEY=VALUE,VALUE")
        allowed.setdefault(key.strip(), set()).update(values)
    if not allowed:
        raise ValueError("is empty: name at least one tag key with its allowed values, such as sensitivity=low")
    return allowed


class GrantOnDataset:
    """Says of each column of one dataset whether a grant reaches it."""

    def __init__(self, engine: Engine, dataset: str, grant: TagValues) -> None:
        profile = engine.profiles[dataset]
        self._grant = grant
        self._classified = profile.classified_by is not None
        self._tags: dict[str, TagValues] = {}  # by column; the dataset's own are under ""
        tags = standing_tags(profile)
        for key, value, field in tags:
            self._tags.setdefault(field.lower(), {}).setdefault(key, set()).add(value.lower())
        declared = engine.policy_index.declared.columns(engine.graph.aliases.names(dataset))
        schema = [name for name, _ in schema_of(engine, dataset)] or [column.name for column in declared]
        names = {name.lower(): name for name in schema or [OTHER_COLUMNS]}
        for tag in tags:
            if tag.field:
                names.setdefault(tag.field.lower(), tag.field)
        self.columns: dict[str, Reached] = {name: self.reaches(name) for name in names.values()}

    def reaches(self, column: str) -> Reached:
        tags = self._tags_of(column)
        if all(allowed & tags.get(key, set()) for key, allowed in self._grant.items()):
            return "yes"
        return "no" if tags and self._classified else "unknown"

    def _tags_of(self, column: str) -> TagValues:
        """Return the dataset's tags, overridden key by key by those of each enclosing struct and of the column."""
        tags: TagValues = {}
        parts = column.lower().split(".")
        for length in range(len(parts) + 1):
            tags.update(self._tags.get(".".join(parts[:length]), {}))
        return tags
