"""The words that stand for a value in an alert's suggested fix. Pasted unchanged, they say nothing."""

from collections.abc import Iterator
from typing import Any

from lineagewatch.policy.documents import KeyPath

#: Each placeholder, and what belongs in its place.
PLACEHOLDERS = {
    "WHOSE_DATA": "whose data it holds, such as customer, or none",
    "PURPOSE": "the purpose",
    "BASIS": "the legal basis",
    "RIGHT_NAME": "the name under which pipelines know the dataset",
    "DURATION": "a duration such as 7d",
    "SAFEGUARDS": "the safeguards under Art. 46, such as standard contractual clauses",
    "WHY": "the reason",
}
# How many keys and list items deep a value can lie in each section that an alert's lines may be pasted into.
_DEPTHS = {"datasets": 3, "jobs": 4, "aliases": 1, "transfers": 2}


def placeholders_in(document: Any) -> Iterator[tuple[KeyPath, str]]:
    """Yield the keys that lead to each placeholder in a policy as YAML gives it, and the placeholder."""
    if isinstance(document, dict):
        for section, depth in _DEPTHS.items():
            yield from _found(document.get(section), (section,), depth)


def without_placeholders(document: Any) -> Any:
    """Return the policy without them. An entry with nothing else goes too, since it would vouch for its name."""
    if not isinstance(document, dict):
        return document
    return {key: _pruned(value, _DEPTHS.get(key, 0)) for key, value in document.items()}


def _placeholder(value: Any) -> str | None:
    """Return the placeholder that the value is, or that a list holds alone."""
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    return value.strip() if isinstance(value, str) and value.strip() in PLACEHOLDERS else None


def _found(value: Any, place: KeyPath, depth: int) -> Iterator[tuple[KeyPath, str]]:
    if word := _placeholder(value):
        yield place, word
    elif depth and isinstance(value, dict):
        for key, inner in value.items():
            yield from _found(inner, (*place, str(key)), depth - 1)
    elif depth and isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _found(inner, (*place, index), depth - 1) if isinstance(inner, dict) else ()


def _pruned(value: Any, depth: int) -> Any:
    if depth and isinstance(value, list):
        return [_pruned(inner, depth - 1) for inner in value]
    if not depth or not isinstance(value, dict):
        return value
    kept = {}
    for key, inner in value.items():
        rest = _pruned(inner, depth - 1)
        emptied = bool(inner) and not rest
        if not emptied and not _placeholder(inner):
            kept[key] = rest
    return kept
