"""What in a policy loads, and still will not do what its author meant."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from pydantic import BaseModel, Field

from lineagewatch.common.text import printable
from lineagewatch.events.tags import CLASSIFYING_KEYS
from lineagewatch.policy.load import KeyPath, lines_of
from lineagewatch.policy.model import Policy
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.queries.question import Answer, Question
from lineagewatch.queries.source import Freshness, QuerySource
from lineagewatch.rules.purpose.stated import LEGAL_BASES, valid_basis

Doubt = tuple[KeyPath, str]

_PLACEHOLDERS = ("WHOSE_DATA", "PURPOSE")  # as an alert's `fix` has them
_MOST_COMPARISONS = 50_000


class KnownNames(Answer):
    datasets: list[str] = Field(description="Aliases included.")
    jobs: list[str]


class NamesQuestion(Question[KnownNames]):
    path = "/api/v1/policy/names"

    def answer(self, source: QuerySource, freshness: Freshness) -> KnownNames:
        with source.reading() as engine:
            graph = engine.graph
            datasets = [alias for name in graph.datasets() for alias in graph.aliases.names(name)]
            jobs = list(engine.store.jobs)
        return KnownNames(basis=freshness, datasets=sorted(datasets), jobs=sorted(jobs))


class Remark(BaseModel):
    line: int
    problem: str


def review(text: str, policy: Policy, known: KnownNames | None) -> list[Remark]:
    """Return remarks on a policy, which `text` loaded as. Without `known`, its patterns are not checked."""
    doubts = [*_bases(policy), *_tags(policy), *(_unmatched(policy, known) if known else ())]
    lines = lines_of(text, [place for place, _ in doubts])
    remarks = (Remark(line=line, problem=printable(problem)) for line, (_, problem) in zip(lines, doubts, strict=True))
    return sorted(remarks, key=lambda remark: remark.line)


def _suggestion(word: str, choices: Iterable[str], cutoff: float) -> str:
    near = get_close_matches(word, choices, n=1, cutoff=cutoff)
    return f"; did you mean {near[0]!r}?" if near else ""


def _bases(policy: Policy) -> Iterator[Doubt]:
    entries: list[tuple[KeyPath, str | None, str | None]] = [
        *((("jobs", pattern), job.purpose, job.legal_basis) for pattern, job in policy.jobs.items()),
        *(
            (("activities", index), activity.purpose, activity.legal_basis)
            for index, activity in enumerate(policy.activities)
        ),
    ]
    for place, purpose, basis in entries:
        if purpose in _PLACEHOLDERS:
            yield (*place, "purpose"), f"{purpose} is a placeholder; give the purpose"
        if basis and not valid_basis(basis):
            hint = _suggestion(basis.lower(), LEGAL_BASES, 0.6) or f"; the bases are {', '.join(LEGAL_BASES)}"
            yield (*place, "legal_basis"), f"{basis!r} is no legal basis of Art. 6(1){hint}"


def _tags(policy: Policy) -> Iterator[Doubt]:
    for pattern, settings in policy.datasets.items():
        for key, values in (settings.tags or {}).items():
            place = ("datasets", pattern, "tags", key)
            if key.lower() not in CLASSIFYING_KEYS and (hint := _suggestion(key.lower(), CLASSIFYING_KEYS, 0.8)):
                yield place, f"the tag {key!r} classifies nothing{hint}"
            yield from (
                (place, f"{value} is a placeholder; give the value") for value in values if value in _PLACEHOLDERS
            )


def _unmatched(policy: Policy, known: KnownNames) -> Iterator[Doubt]:
    index, erasure = PolicyIndex(policy), policy.erasure
    sections: list[tuple[KeyPath, Iterable[str], set[int]]] = [
        (("datasets",), policy.datasets, set(index.dataset_patterns.matching(known.datasets))),
        (("jobs",), policy.jobs, {position for job in known.jobs for position in index.job_matches(job)}),
        (("erasure", "datasets"), erasure.datasets, set(index.erasure_datasets.matching(known.datasets))),
        (("erasure", "jobs"), erasure.jobs, set(index.erasure_jobs.matching(known.jobs))),
    ]
    comparisons = 0
    for section, patterns, matched in sections:
        noun, names = ("job", known.jobs) if section[-1] == "jobs" else ("dataset", known.datasets)
        for position, pattern in enumerate(patterns):
            if position not in matched:
                comparisons += len(names)
                hint = _suggestion(pattern, names, 0.8) if comparisons <= _MOST_COMPARISONS else ""
                step = position if section[0] == "erasure" else pattern
                yield (*section, step), f"{pattern!r} matches no {noun} seen so far{hint}"
