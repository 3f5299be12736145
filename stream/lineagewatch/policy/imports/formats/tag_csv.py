"""Reads a CSV file of tags: one tag in each row, a list of labels in one cell, or one column for each key."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from io import StringIO
from itertools import islice

from lineagewatch.events.facets.base import text
from lineagewatch.events.facts import Tag
from lineagewatch.events.names import canonical
from lineagewatch.events.tags import CLASSIFYING_KEYS
from lineagewatch.policy.documents import PolicyError
from lineagewatch.policy.imports.mapping import folded
from lineagewatch.policy.imports.model import DeclaredColumn, DeclaredDataset
from lineagewatch.policy.imports.source import ImportSource, value_of, without

# Each role's headings, the best first. They include Snowflake's TAG_REFERENCES and Unity Catalog's COLUMN_TAGS.
_HEADINGS = {
    "table": ("table", "table_name", "object_name", "dataset", "dataset_name", "fully_qualified_name", "fqn"),
    "namespace": ("namespace",),
    "database": ("database", "database_name", "object_database", "catalog", "catalog_name", "table_catalog", "project"),
    "schema": ("schema", "schema_name", "object_schema", "table_schema", "dataset", "dataset_name"),
    "column": ("column", "column_name", "field", "field_name", "field_path"),
    "key": ("key", "tag_key", "tag_name", "tag"),
    "value": ("value", "tag_value", "tag_values"),
    "labels": ("tags", "labels"),
    "type": ("type", "data_type"),
    "prose": ("description", "comment"),
}
_DELIMITERS = ",;\t|"
_HEADING_WITHIN = 50
_NOTHING = frozenset({"", "null", "\\n", "n/a", "#n/a", "na", "nan", "-"})
# Snowflake's export has these in `DOMAIN`. Their tags are on no table, and `OBJECT_NAME` names none.
_NO_TABLES = frozenset({"database", "schema", "warehouse", "role", "user", "account"})


def read(content: str, source: ImportSource) -> Iterator[DeclaredDataset]:
    tags: dict[str, dict[Tag, None]] = {}
    columns: dict[str, dict[str, DeclaredColumn]] = {}
    for line, cells, others in _records(content, source.file):
        if "key" in cells and others.get("domain", "").lower() in _NO_TABLES:
            continue
        if not (table := cells["table"]):
            raise PolicyError(f"{source.file}, line {line}: the row names no table")
        if "://" in table or table.startswith("bigquery/"):
            name = canonical(table)
        else:
            store = replace(source, namespace=cells["namespace"]) if cells.get("namespace") else source
            name = store.dataset(cells.get("database", ""), cells.get("schema", ""), table)
        column, labels = text(cells.get("column")), _items(cells.get("labels", ""))
        if "key" in cells:  # Most other columns of such an export are about the tag, not the data.
            others = {"owner": others.get("owner", "")}
            if cells.get("value"):
                others[cells["key"]] = cells["value"]
            elif cells["key"].lower() in CLASSIFYING_KEYS - {"pii"}:
                raise PolicyError(f"{source.file}, line {line}: the tag {cells['key']} has no value")
            else:
                labels += _items(cells["key"])
        said = source.tags({key: _values(key, cell) for key, cell in others.items()}, labels, column)
        if said or column:
            tags.setdefault(name, {}).update(dict.fromkeys(said))
        if column:
            columns.setdefault(name, {}).setdefault(column, DeclaredColumn(column, text(cells.get("type"))))
    for name, found in tags.items():
        listed = tuple(columns.get(name, {}).values())
        yield DeclaredDataset(name, source.file, without(found, "owner"), listed, value_of(found, "owner"))


def _items(cell: str) -> list[str]:
    return [item for part in re.split(r"[,;|\n]", cell) if (item := part.strip(" \r[]\"'"))]


def _values(key: str, cell: str) -> list[str]:
    return [cell] if folded(key) == "owner" else _items(cell)  # A name may hold a comma.


def _roles(row: list[str]) -> dict[str, int]:
    """Return the position of each role's column, if the row is a heading."""
    headings, roles = [folded(cell) for cell in row], dict[str, int]()
    for role, names in _HEADINGS.items():
        free = (headings.index(name) for name in names if name in headings)
        if (position := next((position for position in free if position not in roles.values()), None)) is not None:
            roles[role] = position
    return roles if "table" in roles and sum(map(bool, headings)) > 1 else {}


def _records(content: str, file: str) -> Iterator[tuple[int, dict[str, str], dict[str, str]]]:
    """Yield each row below the heading: its line, its cells by role, and its other cells by heading."""
    lines = StringIO(content.rstrip("\x1a"), newline="").readlines()
    reader = csv.reader(lines)
    try:
        headings = (
            (position, delimiter, row)
            for position, line in enumerate(islice(lines, _HEADING_WITHIN))
            for delimiter in _DELIMITERS
            if _roles(row := next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
        )
        if (found := next(headings, None)) is None:
            raise PolicyError(f"{file} has no heading with a column `table` or `dataset`, and a column of tags")
        above, delimiter, heading = found
        roles = _roles(heading)
        if "value" in roles and "key" not in roles:  # Its tags would be dropped.
            raise PolicyError(f"{file}, line {above + 1}: there is a column of values, and none headed `key` or `tag`")
        others = {folded(name): position for position, name in enumerate(heading) if position not in roles.values()}
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        lines[:above] = ["\n"] * above
        for row in reader:
            if reader.line_num <= above + 1 or row == heading or not "".join(row).strip():
                continue
            if "".join(row[len(heading) :]).strip():
                raise PolicyError(f"{file}, line {reader.line_num}: more cells than the heading has; quote a list")
            cells = ["" if cell.strip().lower() in _NOTHING else cell.strip() for cell in row] + [""] * len(heading)
            by_role = {role: cells[position] for role, position in roles.items()}
            yield reader.line_num, by_role, {name: cells[position] for name, position in others.items() if name}
    except csv.Error as error:
        raise PolicyError(f"{file}, line {max(reader.line_num, 1)}: not valid CSV: {error}") from None
