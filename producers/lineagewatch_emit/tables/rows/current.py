"""Joins the current rows of a dataset's parts into one table. Where a search would go on, a count is refused."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import pyarrow as pa

from lineagewatch_emit.matching.columns import spelling
from lineagewatch_emit.stores.base import Part, Text, Unread
from lineagewatch_emit.stores.formats.grids import NOT_UTF8
from lineagewatch_emit.tables.errors import TableError


class CurrentRows:
    """A table's first part shows all its columns. Plain files each have their own, among them the `required` ones.

    A file in an unknown code page is refused, unless `ascii_will_do`.
    """

    def __init__(self, parts: Sequence[Part], are_files: bool, required: Sequence[str], ascii_will_do: bool) -> None:
        if not parts:
            raise TableError("there are no files to look in")
        self._parts, self._are_files, self._required = parts, are_files, required
        self._harmless = ("", NOT_UTF8) if ascii_will_do else ("",)

    @cached_property
    def schema(self) -> Any:
        """All files' columns. One whose type differs between files is given as text, which can hold any key."""
        types: dict[str, Any] = {}
        for part in self._parts if self._are_files else self._parts[:1]:
            fields = [field for rows in self._read(part, ()) for field in rows.schema]
            lacking = [name for name in self._required if spelling(name) not in {spelling(own.name) for own in fields}]
            if lacking and fields and self._are_files and len(self._parts) > 1:
                raise TableError(f"in one of its files, there is no column {lacking[0]}")
            for field in fields:
                types[field.name] = _wider(types.get(field.name, field.type), field.type)
        return pa.schema(types)

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        """Yield every row once. A batch lacks a column that its file lacks, and its types may not be the schema's."""
        for part in self._parts:
            for rows in self._read(part, columns):
                yield rows.select([name for name in columns if name in rows.schema.names])

    def _read(self, part: Part, columns: Sequence[str]) -> Iterator[Any]:
        for content in part.read(columns):
            if isinstance(content, Unread):
                raise TableError(content.reason)
            if content.place:
                continue
            if isinstance(content, Text):
                raise TableError("one of its files has text outside of any column: use `search`")
            if content.flaw not in self._harmless:
                raise TableError(content.flaw)
            yield content.rows


def _wider(one: Any, other: Any) -> Any:
    if one == other:
        return one
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"column": one}), pa.schema({"column": other})]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return pa.string()
