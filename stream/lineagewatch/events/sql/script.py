"""Turns the `sql` facet into evidence on the datasets of its event."""

import re
from functools import cache, partial
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from lineagewatch.common.cache import cached_by_size
from lineagewatch.events import marks
from lineagewatch.events.edits import marked
from lineagewatch.events.envelope import ABSENT
from lineagewatch.events.facets.base import MEBIBYTE, Scalar, facet, text
from lineagewatch.events.facts import JobFact, Mention
from lineagewatch.events.sql.moves import MOVES, Action, Step, may_not_all_run, moves_of, writes_of
from lineagewatch.events.sql.replay import with_moves
from lineagewatch.events.sql.words import (
    MAX_SQL_LENGTH,
    NamedTables,
    TableName,
    Word,
    WrittenName,
    name_at,
    name_parts,
    split_statements,
    tables_queried,
)
from lineagewatch.events.sql.writes import SqlEffect, effects_of, may_show_a_move, may_show_a_write

# Separate patterns that each begin with plain text are searched many times faster than one with alternatives.
_HINTS = tuple(
    re.compile(hint)
    for hint in (
        r"as\s+of\b",
        r"system_time",
        r"changes(?:_by_path)?\s*\(",
        r"appends\s*\(",
        r"@v?\d",
        r"\(\s*(?:timestamp|offset|statement|stream|version)\s*=>",
    )
)
_CHANGE_FUNCTIONS = frozenset({"TABLE_CHANGES", "TABLE_CHANGES_BY_PATH", "HUDI_TABLE_CHANGES", "CHANGES", "APPENDS"})
_POINTS_IN_TIME = frozenset({"TIMESTAMP", "OFFSET", "STATEMENT", "STREAM", "VERSION"})
_DELTA_VERSION = re.compile(r"@v?\d+$")

_SELECT = re.compile(r"\bselect\b", re.IGNORECASE)
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_VIEWS = frozenset({SqlEffect.DEFINES_VIEW, SqlEffect.DEFINES_VIEW_IF_ABSENT})
#: dbt names the tables that it makes on the way to a model's own after that, with a suffix that begins so.
SCRATCH_INFIX = "__dbt_"

#: What was done to each dataset.
Effects = dict[str, frozenset[SqlEffect]]


def may_read_the_past(lowered: str) -> bool:
    """Tell quickly whether SQL in lower case is worth a closer look."""
    return any(hint.search(lowered) for hint in _HINTS)


def tables_read_in_the_past(words: list[Word]) -> set[TableName]:
    """Return the tables whose past the statement reads. The empty name stands for one that could not be told."""
    keywords = [word.keyword for word in words]
    found: set[TableName] = set()
    latest: dict[int, TableName] = {}  # the table that was last named at each depth
    name_ends = 0
    for place, word in enumerate(words):
        following = keywords[place + 1 : place + 4]
        if word.keyword in ("FROM", "JOIN", "USING", "CLONE", ",") and place >= name_ends:
            table, name_ends = name_at(words, place + 1)
            latest[word.depth] = table
            if table and _DELTA_VERSION.search(table[-1]):
                found.add((*table[:-1], _DELTA_VERSION.sub("", table[-1])))
            elif keywords[name_ends : name_ends + 1] == ["@"] and word.keyword != ",":
                found.add(table)
        elif word.keyword in _CHANGE_FUNCTIONS and following[:1] == ["("]:
            if following[1:2] == ["TABLE"]:
                found.add(name_at(words, place + 3)[0])
            elif following[1:2] == [""]:
                found.add(name_parts(words[place + 2].text))
            elif following[1:2] == ["INFORMATION"] or word.keyword.startswith("TABLE_"):
                found.add(latest.get(word.depth, ()))
        elif _travels(word.keyword, following, keywords[place + 4 : place + 7]):
            found.add(latest.get(word.depth, ()))
    return found


def _travels(keyword: str, following: list[str], rest: list[str]) -> bool:
    if keyword in ("AT", "BEFORE"):
        return following[:1] == ["("] and bool(_POINTS_IN_TIME.intersection(following[1:2]))
    if keyword == "FOR":
        return following[:1] == ["SYSTEM_TIME"] and following[1:] != ["AS", "OF"]
    if keyword == "AS" and following[:1] == ["OF"]:
        # Flink joins a table's present state as FOR SYSTEM_TIME AS OF the time of processing.
        return not {"PROCTIME", "PROC_TIME"}.intersection(following + rest)
    return False


class Script(NamedTuple):
    """What the SQL of one event showed. It holds names of tables, and no other text."""

    writes: dict[TableName, frozenset[SqlEffect]]
    read_in_the_past: set[TableName]
    steps: tuple[Step, ...] = ()  # only if it may move or drop a table, or names one of dbt's scratch tables
    in_doubt: bool = False  # Its steps may not all have run, or not be all.
    unread: bool = False  # A part that was not read may show that a write kept rows.

    @property
    def moves(self) -> bool:
        return any(step.action in MOVES for step in self.steps)


NO_SCRIPT = Script({}, set())


class _Sql(Struct):
    query: str | None = None
    dialect: Scalar = None


class _Glance(NamedTuple):
    """What SQL may show, by the words in its text."""

    travels: bool
    writes: bool
    moves: bool
    start: int  # the length of a lone statement up to its first SELECT, or 0


def _glance(query: str) -> _Glance:
    return _glance_at(query.encode().translate(_DIGITS_AS_ZERO))  # Most jobs then send the same text in each run.


@partial(cached_by_size, capacity=16 * MEBIBYTE)
def _glance_at(sql: bytes) -> _Glance:
    query = sql.decode()
    lowered = query.lower()
    travels, moves = may_read_the_past(lowered), SCRATCH_INFIX in lowered or may_show_a_move(lowered)
    select = None if travels or ";" in query.rstrip("; \r\n") else _SELECT.search(query, 0, MAX_SQL_LENGTH)
    return _Glance(travels, may_show_a_write(lowered), moves, select.end() if select else 0)


@facet("sql", _Sql, cache_bytes=64 * MEBIBYTE)
def read_script(form: _Sql) -> Script:
    query, dialect = form.query or "", text(form.dialect).lower()
    travels, writes, moves, length = _glance(query)
    if not travels and not writes:
        return NO_SCRIPT
    start = query[:length]
    if start and not moves and (known := _read_opening(f"{dialect}\0{start}".encode())):
        return known
    opening = _opening(start, dialect) if start and moves else []
    statements = opening or split_statements(query, dialect)
    unread = not opening and (not statements or len(query) > MAX_SQL_LENGTH)
    script = Script(_writes(statements), {()} if unread and travels else set(), unread=unread and writes)
    if travels:
        script.read_in_the_past.update(*map(tables_read_in_the_past, statements))
    if moves:
        in_doubt = len(query) > MAX_SQL_LENGTH or may_not_all_run(statements)
        return script._replace(steps=_steps(statements), in_doubt=in_doubt)
    return script


@facet("sql", _Sql, cache_bytes=16 * MEBIBYTE)
def without_query(form: _Sql) -> Raw | None:
    """Return a facet without the query and its literals, in which `read_script` finds the same, or else None."""
    query = form.query or ""
    travels, writes, moves, length = _glance(query)
    if travels or moves:
        return None
    if not writes:
        return ABSENT
    return _opening_as_facet(f"{text(form.dialect).lower()}\0{query[:length]}".encode()) if length else None


@partial(cached_by_size, capacity=4 * MEBIBYTE)
def _opening_as_facet(dialect_and_start: bytes) -> Raw | None:
    dialect, _, start = dialect_and_start.decode().partition("\0")
    tells_write = may_show_a_write(start.lower()) and _read_opening(dialect_and_start)
    return Raw(msgspec.json.encode(_Sql(start, dialect))) if tells_write else None


class QueriedTables(NamedTuple):
    tables: frozenset[WrittenName]
    whole: bool  # All of the text was read, and it is SQL: a Python model's code comes in this facet too.


@facet("sql", _Sql, cache_bytes=64 * MEBIBYTE)
def read_queried_tables(form: _Sql) -> QueriedTables:
    query = form.query or ""
    statements = split_statements(query, text(form.dialect).lower())
    tables = frozenset(table for words in statements for table in tables_queried(words))
    return QueriedTables(tables, bool(statements) and len(query) <= MAX_SQL_LENGTH and "def model(" not in query)


def _steps(statements: list[list[Word]]) -> tuple[Step, ...]:
    moves = [moves_of(statement) for statement in statements]
    steps = (step for found, words in zip(moves, statements, strict=True) for step in found or writes_of(words))
    # Without a move it only matters which tables are there in the end.
    return tuple(steps) if any(moves) else tuple(s._replace(sources=()) for s in steps if s.action is not Action.FILLS)


def _writes(statements: list[list[Word]]) -> dict[TableName, frozenset[SqlEffect]]:
    writes: dict[TableName, frozenset[SqlEffect]] = {}
    for statement in statements:
        for table, effect in effects_of(statement):
            writes[table] = writes.get(table, frozenset()) | {effect}
    return writes


@partial(cached_by_size, capacity=4 * MEBIBYTE)
def _read_opening(dialect_and_start: bytes) -> Script | None:
    """Read what most jobs repeat in each run, whatever days and numbers their queries name."""
    dialect, _, start = dialect_and_start.decode().partition("\0")
    return Script(_writes(opening), set()) if (opening := _opening(start, dialect)) else None


def _opening(start: str, dialect: str) -> list[list[Word]]:
    """Read the start of a statement, if that tells its write."""
    statements = split_statements(start, dialect, unfinished=True)
    if len(statements) != 1:
        return []
    (words,) = statements
    return statements if words[-1].keyword == "SELECT" and words[0].keyword not in ("WITH", "FROM") else []


def with_tables_moved(fact: JobFact, script: Script) -> tuple[JobFact, tuple[Mention, ...]]:
    """Add what the script's renames, swaps and the like did. Also return the outputs that took no part in them."""
    # A drop needs no replay if the event names its table.
    if not script.steps or not fact.run or fact.placeholder or (fact.outputs and not script.moves):
        return fact, fact.outputs
    fact, moved = with_moves(fact, script.steps)
    if script.in_doubt:
        outputs = (marked(output, marks.DOUBTED) if output.name in moved else output for output in fact.outputs)
        fact = replace(fact, outputs=tuple(outputs))
    return fact, tuple(output for output in fact.outputs if output.name not in moved)


def with_past_reads(fact: JobFact, script: Script) -> JobFact:
    """Flag the inputs whose past the script reads, and all inputs if it reads that of a table which none names."""
    if not script.read_in_the_past:
        return fact
    named = NamedTables(fact.inputs)
    found = {table: named.find(table) for table in script.read_in_the_past}
    flagged = set().union(*found.values())
    inputs = (
        replace(mention, reads_past=True) if mention.name in flagged or not all(found.values()) else mention
        for mention in fact.inputs
    )
    return replace(fact, inputs=tuple(inputs))


def effects_by_output(script: Script, outputs: tuple[Mention, ...]) -> Effects:
    """Return what the script does to each output that it names."""
    effects: Effects = {}
    named = NamedTables(outputs)
    for table, done in script.writes.items():
        if len(names := named.find(table)) > 1:  # It is not known which of them was emptied.
            done = done - {SqlEffect.REPLACES, SqlEffect.PURGES} - _VIEWS
        for name in names:
            effects[name] = effects[name] | done if name in effects else done
    return effects


def with_effects(fact: JobFact, effects: Effects) -> JobFact:
    """Mark each output with what was done to it."""
    if not effects:
        return fact
    outputs = [marked(out, *_marks(effects[out.name])) if out.name in effects else out for out in fact.outputs]
    return replace(fact, outputs=tuple(outputs))


@cache
def _marks(effects: frozenset[SqlEffect]) -> list[str]:
    if SqlEffect.PURGES in effects:
        return [marks.PURGE]
    if effects and effects <= _VIEWS:
        return [marks.VIEW] if SqlEffect.DEFINES_VIEW in effects else [marks.VIEW, marks.IF_ABSENT]
    if effects == {SqlEffect.REPLACES, SqlEffect.DEFINES_VIEW}:  # A table is dropped, and a view takes its name.
        return [marks.VIEW]
    if SqlEffect.REPLACES in effects or (
        SqlEffect.DELETES_ALL in effects and effects & {SqlEffect.INSERTS, SqlEffect.CHANGES}
    ):
        return []
    found = []
    if SqlEffect.OVERWRITES_PART in effects:
        found.append(marks.PARTIAL)
    # A table that the script has just created has no earlier rows to keep.
    if effects & {SqlEffect.CHANGES, SqlEffect.DELETES_ALL} and SqlEffect.CREATES not in effects:
        found.append(marks.KEEPS_ROWS)
        if effects & {SqlEffect.DELETES, SqlEffect.DELETES_ALL}:
            found.append(marks.DELETES_ROWS)
    if SqlEffect.CREATES_AS in effects:
        found.append(marks.CREATES_ONCE)
    return found
