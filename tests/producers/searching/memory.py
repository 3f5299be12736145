"""A store in memory, which notes what is read of it, and what a search of it gives."""

import json
from dataclasses import dataclass, field
from itertools import count

import pyarrow as pa
from jsonschema import Draft202012Validator

from lineagewatch_emit import search
from lineagewatch_emit.stores.base import Batch, Dataset, Part, Reference, Store
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.values import Name
from tests.support.programs import ROOT

SCHEMAS = {
    kind: Draft202012Validator(json.loads((ROOT / f"topics/{kind}-facet.schema.json").read_text()))
    for kind in ("roster", "search", "sweep")
}
_versions = count()


@dataclass
class Kept:
    key: tuple = ()
    references: tuple = ()
    format: str = "table"
    parts: dict = field(default_factory=dict)


class MemoryStore(Store):
    def __init__(self, name):
        self.name, self.tables, self.reads, self.failure = Name(f"memory://{name}", ""), {}, [], None

    def table(self, name, columns, rows=(), key=None, refers=None, format="table"):
        """Make or replace a table. `refers` maps columns to `table.column`; several are joined by a plus."""
        references = []
        for own, target in (refers or {}).items():
            table, _, theirs = target.rpartition(".")
            references.append(Reference(tuple(own.split("+")), self.named(table), tuple(theirs.split("+"))))
        self.tables[name] = Kept(tuple(key.split("+")) if key else (), tuple(references), format)
        self.fill(name, columns, rows)

    def fill(self, name, columns, rows, part="rows", place="rows"):
        self.put(name, part, [Batch(batch(columns, rows))], place)

    def put(self, name, part, contents, place="rows"):
        """`contents` is a list, or a function that yields them."""
        self.tables.setdefault(name, Kept(format="files")).parts[part] = (place, str(next(_versions)), contents)

    def named(self, table):
        return Name(self.name.namespace, table)

    def datasets(self):
        if self.failure:
            raise TableError(self.failure)
        return [self._dataset(name, kept) for name, kept in self.tables.items()]

    def close(self):
        pass

    def _dataset(self, name, kept):
        def part(key, place, version, contents):
            def read(columns):
                self.reads.append((name, key, columns))
                yield from contents() if callable(contents) else contents

            return Part(place, key, version, 0, read)

        def parts():
            return (part(key, *rest) for key, rest in kept.parts.items())

        table = name.replace("/", ".").rpartition(".")[2]
        return Dataset(self.named(name), kept.format, table, parts, None, kept.key, (), kept.references)


def batch(columns, rows):
    rows = list(rows)
    return pa.record_batch({name: [row[at] for row in rows] for at, name in enumerate(columns.split())})


def where(report, request="DSR-1"):
    """The tables in which a request's person is, with the columns."""
    (own,) = [own for own in report["requests"] if own["id"] == request]
    found = {}
    for place in own["places"]:
        found.setdefault(place["dataset"].split("/", 3)[-1], set()).update(place["columns"])
    return {table: " ".join(sorted(columns)) for table, columns in found.items()}


def found(*stores, **requests):
    """Search, for DSR-1 if `ann` gives her keys, and say where she is."""
    return where(search(stores or "db", requests={"DSR-1": requests["ann"]} if requests else None))


def results(events):
    return {name: facet for kind, name, facet in events if kind == "search"}
