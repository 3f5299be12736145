"""Which readers a proposed schema would break."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from lineagewatch.queries.lineage.column_types import same_type, widens
from lineagewatch.queries.lineage.consumers import Column, Consumer, Consumers
from lineagewatch.queries.question import Answer
from lineagewatch.rules.tracing.columns import overlap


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


class Reader(Consumer):
    verdict: Literal["breaks", "unknown", "unaffected"]
    broken_by: list[Change]


class Impact(Answer):
    dataset: str
    schema_known: bool
    breaks: bool
    changes: list[Change]
    readers: list[Reader]

    @property
    def in_doubt(self) -> bool:
        """Tell whether the change may take away a column that some reader may use."""
        risky = not self.schema_known or any(change.breaking for change in self.changes)
        return risky and any(reader.verdict == "unknown" for reader in self.readers)


def impact_of(proposed: list[Column], usage: Consumers) -> Impact:
    changes = list(_changes(_current(usage), proposed))
    breaking = [change for change in changes if change.breaking]
    readers = [_reader(consumer, breaking, usage.schema_from_writer) for consumer in usage.consumers]
    return Impact(
        basis=usage.basis,
        dataset=usage.dataset,
        schema_known=usage.schema_from_writer,
        breaks=any(reader.verdict == "breaks" for reader in readers),
        changes=changes,
        readers=sorted(readers, key=lambda reader: ("breaks", "unknown", "unaffected").index(reader.verdict)),
    )


def _current(usage: Consumers) -> list[Column]:
    """Return the present columns. Unless a writer stated the schema, those that readers use are added."""
    columns = {column.name.lower(): column for column in usage.columns}
    if not usage.schema_from_writer:
        for name in sorted({name for consumer in usage.consumers for name in consumer.columns}):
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


def _reader(consumer: Consumer, breaking: list[Change], schema_known: bool) -> Reader:
    if consumer.schema_version:  # A pin is a claim on the whole schema.
        broken_by, known = breaking, schema_known
    else:
        broken_by = [change for change in breaking if any(overlap(change.column, used) for used in consumer.columns)]
        known = consumer.columns_known
    return Reader(
        **dict(consumer),
        verdict="breaks" if broken_by else "unaffected" if known else "unknown",
        broken_by=broken_by,
    )
