"""Finds names that differ only in a date, an id or a number, and so stand for one job or dataset."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from lineagewatch.events.names import is_path, split_name
from lineagewatch.policy.patterns import Patterns, escape_pattern

_UUID = r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}"
_TIME = r"(?:[T_ /-]?\d\d(?:[:_/-]?\d\d){0,2}(?:\.\d{1,9})?(?:Z|\+\d\d:?\d\d)?)?"
_DATE = rf"(?:19|20)\d\d[/_.-]?[01]\d[/_.-]?[0-3]\d{_TIME}"
_ID = r"(?=[a-f]{0,63}\d)[0-9a-f]{8,64}"
_STAMP = re.compile(rf"(?<![a-z0-9])(?:{_UUID}|{_DATE}|{_ID})(?![a-z0-9])", re.IGNORECASE)
_STAMP_OR_NUMBER = re.compile(rf"{_STAMP.pattern}|(?<![a-z0-9])\d{{1,64}}(?![a-z0-9])", re.IGNORECASE)
_WILDCARDS_IN_A_ROW = re.compile(r"\*(?:[_.:-]\*)+")
_FEWEST_STAMPED = 5
_FEWEST_NUMBERED = 20
_MOST_FOLDS = 20


@dataclass(frozen=True)
class Fold:
    glob: str
    names: list[str]
    also_matches: list[str]  # names of another form


def suggest_folds(candidates: Iterable[str], all_names: Collection[str], of_datasets: bool) -> list[Fold]:
    """Return the folds that take in most names. Tables that differ by a mere number are taken to be distinct."""
    groups = defaultdict(list)
    for name in sorted(candidates):
        varying = _STAMP if of_datasets and not is_path(name) else _STAMP_OR_NUMBER
        if glob := _glob_of(name, varying):
            groups[glob].append(name)
    large = [(glob, names) for glob, names in groups.items() if len(names) >= _fewest(names)]
    large = sorted(large, key=lambda group: -len(group[1]))[:_MOST_FOLDS]
    patterns = Patterns([glob for glob, _ in large], of_datasets)
    matched: list[set[str]] = [set() for _ in large]
    for name in all_names:
        for position in patterns.matching([name]):
            matched[position].add(name)
    return [
        Fold(glob, names, sorted(matches.difference(names)))
        for (glob, names), matches in zip(large, matched, strict=True)
    ]


def _fewest(names: list[str]) -> int:
    stamps = {tuple(_STAMP.findall(split_name(name)[1])) for name in names}
    return _FEWEST_STAMPED if len(stamps) > 1 else _FEWEST_NUMBERED


def _glob_of(name: str, varying: re.Pattern[str]) -> str | None:
    namespace, short = split_name(name)
    fixed = varying.split(short)
    if len(fixed) == 1 or not any(character.isalpha() for part in fixed for character in part):
        return None  # Nothing varies, or the glob would take in its whole namespace.
    glob = _WILDCARDS_IN_A_ROW.sub("*", "*".join(map(escape_pattern, fixed)))
    return f"{escape_pattern(namespace)}/{glob}"
