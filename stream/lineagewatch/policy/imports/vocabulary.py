"""The values that tags, purposes and legal bases may have."""

import re
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from lineagewatch.common.text import printable
from lineagewatch.events.facets.base import text
from lineagewatch.policy.documents import KeyPath, PolicyError, read_text
from lineagewatch.policy.imports.model import Declarations, Vocabulary
from lineagewatch.policy.imports.source import Foreign, ImportedDocument, documents_in
from lineagewatch.policy.model import Policy

_MOST_LISTED = 12


class _Term(Foreign):
    closed: bool = False
    values: dict[Any, Any] | tuple[Any, ...] = ()


class _Terms(Foreign):
    terms: dict[str, _Term]


def read_vocabulary(folder: Path, file: str) -> Vocabulary:
    """Read qedro's form, in which only closed terms bind, or an ontology, which lists each key's values."""
    content = read_text(folder / file, "the vocabulary")
    if file.lower().endswith(".toml"):
        try:
            documents = [ImportedDocument(tomllib.loads(content), file)]
        except tomllib.TOMLDecodeError as error:
            raise PolicyError(f"{file}: not valid TOML: {error}") from None
    else:
        documents = documents_in(content, file)
    if len(documents) != 1 or not isinstance(found := documents[0].content, dict):
        raise PolicyError(f"{file} is no vocabulary: expected `terms`, or a list of values under each key")
    if "terms" in found:
        closed = {key: term.values for key, term in documents[0].shaped(_Terms).terms.items() if term.closed}
    else:
        closed = {text(key): values for key, values in found.items() if not text(key).startswith("_")}
        if odd := [key for key, values in closed.items() if not isinstance(values, list)]:
            raise PolicyError(f"{file}: {odd[0]}: expected a list of values")
    return Vocabulary(file=file, closed={key.lower(): tuple(map(text, values)) for key, values in closed.items()})


def refusal(vocabulary: Vocabulary, key: str, value: str | None) -> str | None:
    """Say why the vocabulary refuses this value, or return None if it does not."""
    allowed = vocabulary.closed.get(key.lower())
    if allowed is None or not value or value in allowed:
        return None
    if _folded(key, value) in (_folded(key, word) for word in allowed):
        return None
    near = get_close_matches(value.lower(), allowed, n=1)
    listed = ", ".join(allowed[:_MOST_LISTED]) + (", ..." if allowed[_MOST_LISTED:] else "")
    hint = f"did you mean {near[0]!r}?" if near else f"it has {listed or 'no values'}"
    return printable(f"{value!r} is no {key} in {vocabulary.file}; {hint}")


def _folded(key: str, value: str) -> str:
    if key == "legal_basis":  # as the rules read it: `Legitimate interests` is `legitimate-interest`
        return re.sub(r"[-_\s]+", "-", value.lower()).removesuffix("s")
    return value.lower()


def refused_in_policy(policy: Policy, vocabulary: Vocabulary) -> Iterator[tuple[KeyPath, str]]:
    """Yield the place of each of the policy's own values that the vocabulary refuses, and why."""
    values: list[tuple[KeyPath, str, str | None]] = []
    for pattern, dataset in policy.datasets.items():
        for key, words in (dataset.tags or {}).items():
            values += [(("datasets", pattern, "tags", key), key, word) for word in words]
    for theirs, ours in policy.mapping.items():
        if not isinstance(ours, str):
            values += [(("mapping", theirs), key, word) for key, words in ours.items() for word in words]
    for key in ("purpose", "legal_basis", "domain"):
        values += [(("jobs", pattern, key), key, getattr(job, key)) for pattern, job in policy.jobs.items()]
        for position, activity in enumerate(policy.activities):
            values.append((("activities", position, key), key, getattr(activity, key)))
    for place, key, value in values:
        if problem := refusal(vocabulary, key, value):
            yield place, problem


def refused_in_imports(declared: Declarations) -> Iterator[str]:
    """Yield a line for each imported value that the vocabulary refuses, at the first place in each file."""
    places: dict[tuple[str, str, str], str] = {}
    for dataset in declared.datasets if declared.vocabulary.closed else ():
        for key, value, column in dataset.tags:
            places.setdefault(
                (dataset.file, key, value), f"{dataset.name}, column {column}" if column else dataset.name
            )
    for job in declared.jobs:
        for key in ("purpose", "legal_basis", "domain"):
            places.setdefault((job.file, key, getattr(job, key)), job.name)
    for (file, key, value), place in places.items():
        if problem := refusal(declared.vocabulary, key, value):
            yield f"{file}: {place}: {problem}"
