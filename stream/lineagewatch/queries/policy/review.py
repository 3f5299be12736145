"""What in a policy loads, and still will not do what its author meant."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path

from pydantic import BaseModel, Field

from lineagewatch.common.text import printable
from lineagewatch.events.names import canonical, canonical_pattern
from lineagewatch.events.tags import CLASSIFYING_KEYS
from lineagewatch.policy.load import KeyPath, lines_of, placeholders_of
from lineagewatch.policy.model import Policy, PolicySection
from lineagewatch.policy.patterns import Patterns, PolicyIndex, escape_pattern
from lineagewatch.policy.placeholders import PLACEHOLDERS
from lineagewatch.queries.policy.alias_review import datasets_by_name, idle_aliases
from lineagewatch.queries.policy.import_review import doubtful_imports, unenforced_vocabulary, unmatched_imports
from lineagewatch.queries.policy.look_alikes import LookAlike, look_alikes
from lineagewatch.queries.question import Answer, Question
from lineagewatch.queries.source import Freshness, QuerySource
from lineagewatch.rules.purpose.stated import LEGAL_BASES, valid_basis
from lineagewatch.rules.retention.periods import HOW_TO_WRITE, parse_period

PolicyDoubt = tuple[KeyPath, str]

_MOST_COMPARISONS = 50_000


class KnownNames(Answer):
    datasets: list[str] = Field(description="Aliases included.")
    jobs: list[str]
    linked: list[list[str]] = Field([], description="The names of each dataset that has several.")


class NamesQuestion(Question[KnownNames]):
    path = "/api/v1/policy/names"

    def answer(self, source: QuerySource, freshness: Freshness) -> KnownNames:
        with source.reading() as engine:
            graph = engine.graph
            groups = [graph.aliases.names(name) for name in graph.datasets()]
            jobs = list(engine.store.jobs)
        datasets = sorted(name for names in groups for name in names)
        linked = sorted(list(names) for names in groups if len(names) > 1)
        return KnownNames(basis=freshness, datasets=datasets, jobs=sorted(jobs), linked=linked)


class Remark(BaseModel):
    line: int
    problem: str


def review(text: str, policy: Policy, known: KnownNames | None, folder: Path = Path()) -> list[Remark]:
    """Return remarks on a policy, which `text` loaded as. Without `known`, its patterns are not checked."""
    doubts = [*_placeholders(text), *_bases(policy), *_tags(policy), *_retentions(policy), *_hidden(policy)]
    doubts += (*unenforced_vocabulary(policy, folder), *doubtful_imports(policy))
    if known:
        doubts += (*_unmatched(policy, known), *_aliases(policy, known))
        doubts += unmatched_imports(policy, datasets_by_name(known.datasets, known.linked, policy.aliases))
    lines = lines_of(text, [place for place, _ in doubts])
    remarks = (Remark(line=line, problem=printable(problem)) for line, (_, problem) in zip(lines, doubts, strict=True))
    return sorted(remarks, key=lambda remark: remark.line)


def suggested_aliases(policy: Policy, known: KnownNames) -> list[LookAlike]:
    """Return the pairs that look alike, and that neither a link nor the policy joins."""
    return look_alikes(datasets_by_name(known.datasets, known.linked, policy.aliases))


def _placeholders(text: str) -> Iterator[PolicyDoubt]:
    for place, word in placeholders_of(text):
        yield place, f"{word} is a placeholder, and says nothing; give {PLACEHOLDERS[word]}"


def _aliases(policy: Policy, known: KnownNames) -> Iterator[PolicyDoubt]:
    for source, side in idle_aliases(policy.aliases, known.datasets):
        yield ("aliases", source), f"this alias joins nothing: {side!r} is no namespace, folder or dataset seen so far"


def _hidden(policy: Policy) -> Iterator[PolicyDoubt]:
    """Yield the settings of single entries that a glob above them overrules."""
    index = PolicyIndex(policy)
    for name, settings in policy.datasets.items():
        if escape_pattern(name) == name:
            yield from _overruled(("datasets", name), settings, index.dataset([canonical(name)]))
    for name, job in policy.jobs.items():
        if escape_pattern(name) == name:
            yield from _overruled(("jobs", name), job, index.job(name))


def _overruled(place: KeyPath, written: PolicySection, standing: PolicySection) -> Iterator[PolicyDoubt]:
    for key, value in written:
        if value is not None and getattr(standing, key) != value:
            yield (
                (*place, key),
                f"an earlier entry also gives `{key}`, and the first wins; move this one above it",
            )


def _suggestion(word: str, choices: Iterable[str], cutoff: float) -> str:
    near = get_close_matches(word, choices, n=1, cutoff=cutoff)
    return f"; did you mean {near[0]!r}?" if near else ""


def _bases(policy: Policy) -> Iterator[PolicyDoubt]:
    entries: list[tuple[KeyPath, str | None]] = [
        *((("jobs", pattern), job.legal_basis) for pattern, job in policy.jobs.items()),
        *((("activities", index), activity.legal_basis) for index, activity in enumerate(policy.activities)),
    ]
    for place, basis in entries:
        if basis and not valid_basis(basis):
            hint = _suggestion(basis.lower(), LEGAL_BASES, 0.6) or f"; the bases are {', '.join(LEGAL_BASES)}"
            yield (*place, "legal_basis"), f"{basis!r} is no legal basis of Art. 6(1){hint}"


def _tags(policy: Policy) -> Iterator[PolicyDoubt]:
    for pattern, settings in policy.datasets.items():
        for key in settings.tags or ():
            place = ("datasets", pattern, "tags", key)
            if key.lower() not in CLASSIFYING_KEYS and (hint := _suggestion(key.lower(), CLASSIFYING_KEYS, 0.8)):
                yield place, f"the tag {key!r} classifies nothing{hint}"


def _retentions(policy: Policy) -> Iterator[PolicyDoubt]:
    """Yield each retention that the policy is to enforce and cannot read, in its own lines and in its imports."""
    if "retention" not in policy.enforce:
        return
    stated: list[tuple[KeyPath, str, str]] = [
        (("datasets", pattern, "tags", key), "", value)
        for pattern, settings in policy.datasets.items()
        for key, values in (settings.tags or {}).items()
        for value in values
        if key.lower() == "retention"
    ]
    stated += (
        (("imports",), f"{dataset.file}: ", tag.value)
        for dataset in policy.declared.datasets
        for tag in dataset.tags
        if tag.key == "retention"
    )
    for place, file, value in dict.fromkeys(stated):
        if parse_period(value) is None:
            yield place, f"{file}the retention {value!r} is not enforced; write {HOW_TO_WRITE}"


def _unmatched(policy: Policy, known: KnownNames) -> Iterator[PolicyDoubt]:
    index, erasure = PolicyIndex(policy), policy.erasure
    fold = policy.fold
    # Event files are read without this policy, so they lack the names that its aliases and folds give.
    datasets = [*datasets_by_name(known.datasets, known.linked, policy.aliases), *map(canonical_pattern, fold.datasets)]
    datasets += index.declared.dataset_names()
    jobs = [*known.jobs, *fold.jobs, *(job.name for job in policy.declared.jobs)]
    sections: list[tuple[KeyPath, Iterable[str], set[int]]] = [
        (("datasets",), policy.datasets, set(index.dataset_patterns.matching(datasets))),
        (("jobs",), policy.jobs, {position for job in jobs for position in index.job_matches(job)}),
        (("erasure", "datasets"), erasure.datasets, set(index.erasure_datasets.matching(datasets))),
        (("erasure", "sources"), erasure.sources, set(index.erasure_sources.matching(known.datasets))),
        (("erasure", "jobs"), erasure.jobs, set(index.erasure_jobs.matching(jobs))),
        (("fold", "datasets"), fold.datasets, set(Patterns(fold.datasets, of_datasets=True).matching(known.datasets))),
        (("fold", "jobs"), fold.jobs, set(Patterns(fold.jobs, of_datasets=False).matching(known.jobs))),
    ]
    comparisons = 0
    for section, patterns, matched in sections:
        noun, names = ("job", known.jobs) if section[-1] == "jobs" else ("dataset", known.datasets)
        for position, pattern in enumerate(patterns):
            if position not in matched:
                comparisons += len(names)
                hint = _suggestion(pattern, names, 0.8) if comparisons <= _MOST_COMPARISONS else ""
                step = pattern if isinstance(patterns, dict) else position
                yield (*section, step), f"{pattern!r} matches no {noun} seen so far{hint}"
