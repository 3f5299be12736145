"""Finds the tables whose older state, or whose changes, a SQL statement reads."""

import re

from lineagewatch.events.sql.words import TableName, Word, name_at, name_parts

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
