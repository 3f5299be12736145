"""Which readers a proposed schema would break."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import yaml
from pydantic import BaseModel

from lineagewatch.common.errors import UserError
from lineagewatch.common.text import printable
from lineagewatch.policy.documents import read_text
from lineagewatch.queries.question import Answer
from lineagewatch.queries.readers import Column, Reader, Readers
from lineagewatch.rules.columns import overlap

_SYNONYMS = {
    "int": ("integer", "int4", "int32"),
    "bigint": ("long", "int8", "int64"),
    "smallint": ("short", "int2", "int16"),
    "float": ("real", "float4", "float32"),
    "double": ("double precision", "float8", "float64"),
    "decimal": ("numeric", "number"),
    "varchar": ("string", "text", "character varying", "varchar2"),
    "boolean": ("bool",),
    "timestamp": ("timestamp without time zone",),
    "timestamptz": ("timestamp with time zone",),
}
_NAMES = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}
_NARROW_TO_WIDE = (("tinyint", "smallint", "int", "bigint"), ("float", "double"))


class _Size(NamedTuple):
    precision: int  # or the length of a text
    scale: int


def _parsed(spelling: str) -> tuple[str, _Size | None]:
    text = " ".join(spelling.lower().split())
    if sized := re.fullmatch(r"([\w ]+?) ?\( ?(\d{1,12})(?: ?, ?(\d{1,12}))? ?\)", text):
        return _NAMES.get(sized[1], sized[1]), _Size(int(sized[2]), int(sized[3] or 0))
    return _NAMES.get(text, text.replace(" ", "")), None


def same_type(old: str, new: str) -> bool:
    return _parsed(old) == _parsed(new)


def widens(old: str, new: str) -> bool:
    """Tell whether every old value fits the new type.

    Emitters often leave sizes out, so those count only where both types have one.
    """
    (old_name, old_size), (new_name, new_size) = _parsed(old), _parsed(new)
    if old_name != new_name:
        return any(old_name in types and new_name in types[types.index(old_name) :] for types in _NARROW_TO_WIDE)
    if not old_size or not new_size:
        return True
    return (
        new_size.scale >= old_size.scale and new_size.precision - new_size.scale >= old_size.precision - old_size.scale
    )


class Change(BaseModel):
    column: str
    change: Literal["removed", "retyped", "widened", "added", "made_nullable"]
    old_type: str | None = None
    new_type: str | None = None

    @property
    def breaking(self) -> bool:
        return self.change in ("removed", "retyped", "made_nullable")

    def in_words(self) -> str:
        types = f" from {self.old_type} to {self.new_type}" if self.old_type and self.new_type else ""
        return f"{self.column} is {self.change.replace('_', ' ')}{types}"


class JudgedReader(Reader):
    verdict: Literal["breaks", "unknown", "unaffected"]
    broken_by: list[Change]


class Impact(Answer):
    dataset: str
    schema_known: bool
    breaks: bool
    changes: list[Change]
    readers: list[JudgedReader]

    @property
    def in_doubt(self) -> bool:
        """Tell whether the change may take away a column that some reader may use."""
        risky = not self.schema_known or any(change.breaking for change in self.changes)
        return risky and any(reader.verdict == "unknown" for reader in self.readers)


def impact_of(proposed: list[Column], usage: Readers) -> Impact:
    changes = list(_changes(_current(usage), proposed))
    breaking = [change for change in changes if change.breaking]
    readers = [_judged(reader, breaking, usage.schema_from_writer) for reader in usage.consumers]
    return Impact(
        basis=usage.basis,
        dataset=usage.dataset,
        schema_known=usage.schema_from_writer,
        breaks=any(reader.verdict == "breaks" for reader in readers),
        changes=changes,
        readers=sorted(readers, key=lambda reader: ("breaks", "unknown", "unaffected").index(reader.verdict)),
    )


def _current(usage: Readers) -> list[Column]:
    """Return the present columns. Unless a writer stated the schema, those that readers use are added."""
    columns = {column.name.lower(): column for column in usage.columns}
    if not usage.schema_from_writer:
        for name in sorted({name for reader in usage.consumers for name in reader.columns}):
            columns.setdefault(name.lower(), Column(name=name, type=None))
    return list(columns.values())


def _changes(current: list[Column], proposed: list[Column]) -> Iterator[Change]:
    remaining = {column.name.lower(): column for column in proposed}
    for old in current:
        new = remaining.pop(old.name.lower(), None)
        if new is None:
            yield Change(column=old.name, change="removed", old_type=old.type)
        elif old.type and new.type and not same_type(old.type, new.type):
            change: Literal["widened", "retyped"] = "widened" if widens(old.type, new.type) else "retyped"
            yield Change(column=old.name, change=change, old_type=old.type, new_type=new.type)
        if new and new.nullable and old.nullable is False:
            yield Change(column=old.name, change="made_nullable")
    yield from (Change(column=new.name, change="added", new_type=new.type) for new in remaining.values())


def _judged(reader: Reader, breaking: list[Change], schema_known: bool) -> JudgedReader:
    if reader.schema_version:  # A pin is a claim on the whole schema.
        broken_by, known = breaking, schema_known
    else:
        broken_by = [change for change in breaking if any(overlap(change.column, used) for used in reader.columns)]
        known = reader.columns_known
    return JudgedReader(
        **dict(reader), verdict="breaks" if broken_by else "unaffected" if known else "unknown", broken_by=broken_by
    )


def read_proposal(path: Path) -> list[Column]:
    """Read a proposed schema from JSON or YAML.

    It is a list of columns, alone or under `fields` or `columns`, or a mapping of names to types.
    """
    text = read_text(path, "the schema")
    try:
        try:
            document = json.loads(text)
        except ValueError:
            document = yaml.load(text, yaml.BaseLoader)  # A column called `no` stays text.
        columns = list(_columns(_unwrapped(document), ""))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}, line {line}: neither JSON nor YAML: {error.problem}") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: {error}") from None
    if not columns:
        raise UserError(f"{path} lists no columns")
    return columns


def _unwrapped(document: object) -> object:
    for key in ("facets", "schema", "fields", "columns"):
        if isinstance(document, dict) and isinstance(document.get(key), dict | list):
            document = document[key]
    return document


def _nullable(column: dict[str, object], name: str) -> bool | None:
    """Read `nullable`, or a contract's `required`. YAML gives them as text here."""
    for key, if_true in (("nullable", True), ("required", False)):
        if (said := str(column.get(key)).lower()) in ("true", "yes", "false", "no"):
            return (said in ("true", "yes")) == if_true
        if said not in ("none", "null", ""):
            raise ValueError(f"`{key}` of {name} is neither true nor false")
    return None


def _columns(listed: object, prefix: str) -> Iterator[Column]:
    if isinstance(listed, dict) and all(isinstance(kind, str | None) for kind in listed.values()):
        listed = [{"name": name, "type": kind} for name, kind in listed.items()]
    if not isinstance(listed, list):
        raise ValueError('expected a list of columns, such as {"fields": [{"name": "iban", "type": "varchar"}]}')
    for number, entry in enumerate(listed, 1):
        column = {"name": entry} if isinstance(entry, str) else entry
        if not isinstance(column, dict) or not isinstance(column.get("name"), str) or not column["name"].strip():
            raise ValueError(f"column {prefix}{number} has no name")
        name, kind = prefix + printable(column["name"].strip()), column.get("type") or column.get("data_type")
        if not isinstance(kind, str | None):
            raise ValueError(f"the type of {name} is not text")
        yield Column(name=name, type=printable(kind) if kind else None, nullable=_nullable(column, name))
        yield from _columns(column.get("fields") or [], f"{name}.")
