"""Tells what each SQL statement does to the tables that it writes."""

import re
from enum import Enum, auto
from itertools import pairwise

from lineagewatch.events.sql.words import TableName, Word, name_at


class SqlEffect(Enum):
    CHANGES = auto()  # some rows, or none
    DELETES = auto()  # a DELETE with a condition; it also CHANGES
    DELETES_ALL = auto()  # a DELETE without a condition
    INSERTS = auto()
    OVERWRITES_PART = auto()
    REPLACES = auto()  # no earlier row stays under this name
    PURGES = auto()
    CREATES = auto()
    CREATES_AS = auto()  # from a query, and only if the table is not there


Effects = list[tuple[TableName, SqlEffect]]

_VERBS = frozenset({"INSERT", "MERGE", "UPDATE", "DELETE", "ALTER", "CREATE", "REPLACE", "TRUNCATE", "DROP"})
# What may stand between a verb and its table.
_FILLERS = frozenset({"INTO", "FROM", "TABLE", "ONLY", "IF", "NOT", "EXISTS", "OVERWRITE", "MATERIALIZED", "VIEW"})
_ALWAYS_TRUE: tuple[list[str], ...] = ([], ["WHERE", "TRUE"], ["WHERE", "1", "=", "1"])
_TELLING_WORDS = ("merge", "update", "delete", "alter", "create", "truncate", "drop", "overwrite", r"replace\s+\w+")
_HINTS = tuple(re.compile(rf"{word}\b") for word in _TELLING_WORDS)


def may_show_a_write(lowered: str) -> bool:
    """Tell quickly whether SQL in lower case is worth a closer look. A query or a plain INSERT is not."""
    return any(hint.search(lowered) for hint in _HINTS)


def effects_of(statement: list[Word]) -> Effects:
    """Return what the statement does to each table that it writes."""
    words = [word for word in statement if word.depth == 0]
    if words and words[0].keyword == "FROM":  # Hive's way to fill several tables from one scan
        starts = [place for place, word in enumerate(words) if word.keyword == "INSERT"]
        return [found for start, end in pairwise([*starts, len(words)]) for found in effects_of(words[start:end])]
    if words and words[0].keyword in ("WITH", "BEGIN"):
        start = next((place for place, word in enumerate(words) if word.keyword in _VERBS), len(words))
        words = words[start:]
    keywords = [word.keyword for word in words]
    match keywords:
        case ["INSERT", *_]:
            found = _insert(words, keywords)
        case ["MERGE", "WITH", "SCHEMA", "EVOLUTION", *_]:
            found = [(_table(words, 4)[0], SqlEffect.CHANGES)]
        case ["UPDATE" | "DELETE", *_] if table := _aliased_target(words, keywords):
            found = _deletes(table) if keywords[0] == "DELETE" else [(table, SqlEffect.CHANGES)]
        case ["MERGE" | "UPDATE", *_]:
            found = [(_table(words, 1)[0], SqlEffect.CHANGES)]
        case ["DELETE", *_]:
            table, end = _table(words, 1)
            whole = keywords[end:] in _ALWAYS_TRUE
            found = [(table, SqlEffect.DELETES_ALL)] if whole else _deletes(table)
        case ["ALTER", "TABLE" | "MATERIALIZED", *_]:
            found = _alter(words, keywords)
        case ["CREATE", *_] | ["REPLACE", "TABLE", *_]:
            found = _create(words, keywords)
        case ["TRUNCATE", *_] | ["DROP", "TABLE" | "MATERIALIZED", *_]:
            found = _empty(words, keywords)
        case _:
            found = []
    return [(table, effect) for table, effect in found if table]


def _deletes(table: TableName) -> Effects:
    return [(table, SqlEffect.CHANGES), (table, SqlEffect.DELETES)]


def _table(words: list[Word], place: int) -> tuple[TableName, int]:
    while place < len(words) and words[place].keyword in _FILLERS:
        place += 1
    return name_at(words, place)


def _aliased_target(words: list[Word], keywords: list[str]) -> TableName:
    """Find the target of `DELETE t FROM orders t` or `UPDATE t SET ... FROM orders t`, where the verb has an alias."""
    if "FROM" not in keywords[2:]:
        return ()
    table, end = name_at(words, keywords.index("FROM", 2) + 1)
    if keywords[end : end + 1] == ["AS"]:
        end += 1
    return table if name_at(words, end)[0] == name_at(words, 1)[0] else ()


def _insert(words: list[Word], keywords: list[str]) -> Effects:
    table, end = _table(words, 1)
    query = next((place for place in range(end, len(words)) if keywords[place] in ("SELECT", "VALUES")), len(words))
    clauses = set(pairwise(keywords[end:query]))
    if clauses & {("REPLACE", "WHERE"), ("REPLACE", "USING"), ("REPLACE", "ON")}:
        return [(table, SqlEffect.OVERWRITES_PART)]
    if "OVERWRITE" not in keywords[:end]:
        return [(table, SqlEffect.INSERTS)]
    return [(table, SqlEffect.OVERWRITES_PART if ("PARTITION", "(") in clauses else SqlEffect.REPLACES)]


def _alter(words: list[Word], keywords: list[str]) -> Effects:
    table, end = _table(words, 1)
    if keywords[end : end + 2] not in (["RENAME", "TO"], ["SWAP", "WITH"]):
        return [(table, SqlEffect.CHANGES)]
    other, _ = name_at(words, end + 2)
    if len(other) == 1:
        other = (*table[:-1], *other)
    return [(table, SqlEffect.REPLACES), (other, SqlEffect.REPLACES)]


def _create(words: list[Word], keywords: list[str]) -> Effects:
    kind = next((place for place, word in enumerate(keywords[:6]) if word in ("TABLE", "VIEW", "INDEX")), None)
    if kind is None:
        return []
    if keywords[kind] == "INDEX":
        return [(_table(words, keywords.index("ON") + 1)[0], SqlEffect.CHANGES)] if "ON" in keywords else []
    table, end = _table(words, kind)
    if "REPLACE" in keywords[:kind]:
        return [(table, SqlEffect.REPLACES), (table, SqlEffect.CREATES)]
    from_query = keywords[kind] == "TABLE" and any(
        word == "AS" and before != "STORED" for before, word in pairwise(keywords[end - 1 :])
    )
    found = [(table, SqlEffect.CHANGES if "EXISTS" in keywords[kind:end] else SqlEffect.CREATES)]
    return [*found, (table, SqlEffect.CREATES_AS)] if from_query else found


def _empty(words: list[Word], keywords: list[str]) -> Effects:
    table, end = _table(words, 1)
    tables = [table]
    while keywords[end : end + 1] == [","]:
        table, end = _table(words, end + 1)
        tables.append(table)
    if "PARTITION" in keywords[end:]:
        effect = SqlEffect.OVERWRITES_PART
    elif keywords[0] == "DROP" and "PURGE" in keywords[end:]:
        effect = SqlEffect.PURGES
    else:
        effect = SqlEffect.REPLACES
    return [(table, effect) for table in tables]
