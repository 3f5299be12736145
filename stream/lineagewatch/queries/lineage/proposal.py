"""Reads the file with a proposed schema."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from lineagewatch.common.errors import UserError
from lineagewatch.common.text import printable
from lineagewatch.queries.lineage.consumers import Column


def read_proposal(path: Path) -> list[Column]:
    """Read a proposed schema from JSON or YAML.

    It is a list of columns, alone or under `fields` or `columns`, or a mapping of names to types.
    """
    try:
        text = path.read_text("utf-8-sig")
        try:
            document = json.loads(text)
        except ValueError:
            document = yaml.load(text, yaml.BaseLoader)  # A column called `no` stays text.
        columns = list(_columns(_unwrapped(document), ""))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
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
