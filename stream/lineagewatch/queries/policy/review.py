"""What in a policy loads and still will not do what its author meant, and the aliases that it may lack."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from lineagewatch.common.graphs import components
from lineagewatch.common.text import counted, printable
from lineagewatch.events.names import canonical, canonical_pattern, is_path, split_name, tails
from lineagewatch.events.tags import CLASSIFYING_KEYS, says_personal
from lineagewatch.policy.imports.vocabulary import read_vocabulary, refused_in_policy
from lineagewatch.policy.load import KeyPath, PolicyError, lines_of, placeholders_of
from lineagewatch.policy.model import PLACEHOLDERS, Policy, PolicySection
from lineagewatch.policy.patterns import Patterns, PolicyIndex, escape_pattern
from lineagewatch.queries.question import Answer, Question
from lineagewatch.rules.profiles import own_tags
from lineagewatch.rules.retention import HOW_TO_WRITE, parse_period
from lineagewatch.state.aliases import Aliases
from lineagewatch.view import View
from lineagewatch_emit import LEGAL_BASES, valid_basis

_IMPORTS: KeyPath = ("imports",)
_MOST_OF_A_FILE = 50
_MOST_COMPARISONS = 50_000

_ADDRESS = re.compile(r"localhost|[\d.]+|\[.*\]")
_PORT = re.compile(r":\d+$")
_QUOTES = re.compile(r"[\"`\[\]]")
# A name in more namespaces than this belongs to tenants or shards, which are not one store.
_MOST_ALIKE = 5

PolicyDoubt = tuple[KeyPath, str]


class KnownNames(Answer):
    datasets: list[str] = Field(description="Aliases included.")
    jobs: list[str]
    linked: list[list[str]] = Field([], description="The names of each dataset that has several.")

    def joined(self, aliases: Mapping[str, str]) -> dict[str, str]:
        """Return, for each name that was seen or that an alias leads to, one name for all of its dataset."""
        asserted_name = Aliases({}, aliases).asserted_name
        neighbours: dict[str, set[str]] = defaultdict(set)
        for first, *rest in [*self.linked, *([name, asserted_name(name)] for name in self.datasets)]:
            neighbours[first].update(rest)
            for name in rest:
                neighbours[name].add(first)
        return {name: names[-1] for names in components(list(neighbours), neighbours.__getitem__) for name in names}


class NamesQuestion(Question[KnownNames]):
    """Every name that a policy's pattern could match."""

    path = "/api/v1/policy/names"

    def answer(self, view: View) -> KnownNames:
        groups = list(map(view.graph.aliases.names, view.graph.datasets()))
        datasets = sorted(name for names in groups for name in names)
        linked = sorted(list(names) for names in groups if len(names) > 1)
        return KnownNames(basis=view.basis, datasets=datasets, jobs=sorted(view.store.jobs), linked=linked)


class Remark(BaseModel):
    line: int
    problem: str


def review(text: str, policy: Policy, known: KnownNames | None, folder: Path = Path()) -> list[Remark]:
    """Return remarks on a policy, which `text` loaded as. Without `known`, its patterns are not checked."""
    doubts = [*_placeholders(text), *_bases(policy), *_tags(policy), *_retentions(policy), *_hidden(policy)]
    doubts += (*_unenforced_vocabulary(policy, folder), *_doubtful_imports(policy))
    if known:
        doubts += (*_unmatched(policy, known), *_idle_aliases(policy.aliases, known.datasets))
        doubts += _unmatched_imports(policy, known.joined(policy.aliases))
    lines = lines_of(text, [place for place, _ in doubts])
    remarks = (Remark(line=line, problem=printable(problem)) for line, (_, problem) in zip(lines, doubts, strict=True))
    return sorted(remarks, key=lambda remark: remark.line)


def _placeholders(text: str) -> Iterator[PolicyDoubt]:
    for place, word in placeholders_of(text):
        yield place, f"{word} is a placeholder, and says nothing; give {PLACEHOLDERS[word]}"


def _idle_aliases(aliases: Mapping[str, str], names: list[str]) -> Iterator[PolicyDoubt]:
    names, problem = sorted(names), "this alias joins nothing: {!r} is no namespace, folder or dataset seen so far"
    # A name that two aliases share is a stage on the way, or a new name for both.
    uses = Counter(canonical(side) for pair in aliases.items() for side in pair)
    targets = set(map(canonical, aliases.values()))
    for source, target in aliases.items():
        if not _matches(canonical(source), names) and canonical(source) not in targets:
            yield ("aliases", source), problem.format(source)
        elif not _matches(canonical(target), names) and uses[canonical(target)] == 1:
            yield ("aliases", source), problem.format(target)


def _matches(side: str, names: list[str]) -> bool:
    """Tell whether one of the sorted names is this, or lies in it."""
    asserted_name = Aliases({}, {side: "elsewhere"}).asserted_name
    places = (bisect_left(names, side + separator) for separator in ("", "/", "."))
    return any(asserted_name(names[place]) != names[place] for place in places if place < len(names))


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
            yield ((*place, key), f"an earlier entry also gives `{key}`, and the first wins; move this one above it")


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
    index, erasure, fold = PolicyIndex(policy), policy.erasure, policy.fold
    # Event files are read without this policy, so they lack the names that its aliases and folds give.
    datasets = [*known.joined(policy.aliases), *map(canonical_pattern, fold.datasets)]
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


def _unenforced_vocabulary(policy: Policy, folder: Path) -> Iterator[PolicyDoubt]:
    """Yield what the vocabulary would refuse, in a policy that loads without reading it."""
    if policy.vocabulary and not policy.declared.vocabulary.file:
        try:
            yield from refused_in_policy(policy, read_vocabulary(folder, policy.vocabulary))
        except PolicyError as error:
            yield ("vocabulary",), str(error)


def _doubtful_imports(policy: Policy) -> Iterator[PolicyDoubt]:
    """Yield the files that declare nothing, invalid legal bases, and personal data that the policy denies."""
    declared, index = policy.declared, PolicyIndex(policy)
    speaking = {dataset.file for dataset in declared.datasets} | {job.file for job in declared.jobs}
    yield from ((_IMPORTS, f"{file} declares no dataset and no job") for file in declared.files if file not in speaking)
    bases = {(job.file, job.legal_basis): job.name for job in reversed(declared.jobs)}
    for (file, basis), job in bases.items():
        if basis and not valid_basis(basis):
            yield _IMPORTS, f"{file}: {job}: {basis!r} is no legal basis of Art. 6(1)"
    for dataset in declared.datasets:
        own = own_tags(index.dataset([dataset.name])) if says_personal(dataset.tags) else ()
        if own and not says_personal((*own, *index.declared.tags([dataset.name], own))):
            yield _IMPORTS, f"{dataset.file} says that {dataset.name} is personal, and the policy overrules that"


def _unmatched_imports(policy: Policy, known: Mapping[str, object]) -> Iterator[PolicyDoubt]:
    """Yield the declared datasets that have none of the `known` names, each with a namesake in another store."""
    asserted_name = Aliases({}, policy.aliases).asserted_name
    namesakes = {split_name(name)[1].lower(): name for name in known}
    places = [(dataset.file, dataset.name) for dataset in policy.declared.datasets]
    places += [(job.file, read.dataset) for job in policy.declared.jobs for read in job.inputs]
    listed: Counter[str] = Counter()
    for file, name in dict.fromkeys(places):
        if asserted_name(name) not in known:
            listed[file] += 1
            if listed[file] <= _MOST_OF_A_FILE:
                namesake = namesakes.get(split_name(name)[1].lower())
                hint = f"; did you mean {namesake!r}?" if namesake else ""
                yield _IMPORTS, f"{file}: {name!r} matches no dataset seen so far{hint}"
    for file, number in listed.items():
        if number > _MOST_OF_A_FILE:
            yield _IMPORTS, f"{file}: nor do {counted(number - _MOST_OF_A_FILE, 'further dataset')}"


class LookAlike(NamedTuple):
    source: str
    target: str
    why: str


def suggested_aliases(policy: Policy, known: KnownNames) -> list[LookAlike]:
    """Return the pairs that look alike, and that neither a link nor the policy joins, namespaces first.

    Only names with a key in common are compared, as there may be very many.
    """
    datasets = known.joined(policy.aliases)
    return [*_namespaces(datasets), *_spellings(datasets), *_short_names(datasets)]


def _namespaces(datasets: Mapping[str, str]) -> Iterator[LookAlike]:
    by_short_name = defaultdict(list)
    for name in sorted(datasets):
        namespace, short = split_name(name)
        # Two buckets are never one store, however alike they are called.
        if short and (not is_path(name) or name.startswith("hdfs:")):
            by_short_name[short].append(namespace)
    shared = Counter(
        (first, second)
        for short, namespaces in by_short_name.items()
        if len(namespaces) <= _MOST_ALIKE
        for first, second in combinations(namespaces, 2)
        if datasets[f"{first}/{short}"] != datasets[f"{second}/{short}"]
    )
    for (first, second), count in shared.most_common():
        if _may_be_one_host(first, second):
            source, target = sorted((first, second), key=lambda name: (not _ADDRESS.fullmatch(_host(name)), len(name)))
            yield LookAlike(source, target, f"perhaps one host; names in both: {count:,}")


def _host(namespace: str) -> str:
    return _PORT.sub("", namespace.rpartition("://")[2]).lower()


def _may_be_one_host(first: str, second: str) -> bool:
    if first.rpartition("://")[0] != second.rpartition("://")[0]:
        return False
    shorter, longer = sorted((_host(first), _host(second)), key=len)
    return f"{longer}.".startswith(f"{shorter}.") or any(map(_ADDRESS.fullmatch, (shorter, longer)))


def _spellings(datasets: Mapping[str, str]) -> Iterator[LookAlike]:
    plainest: dict[str, str] = {}
    for name in sorted(datasets, key=lambda name: (len(name), name != name.lower(), name)):
        namespace, short = split_name(name)
        first = plainest.setdefault(f"{namespace}/{_QUOTES.sub('', short).lower()}", name)
        if datasets[first] != datasets[name] and not is_path(name):
            yield LookAlike(name, first, "only letter case or quotes differ")


def _short_names(datasets: Mapping[str, str]) -> Iterator[LookAlike]:
    longer = defaultdict(list)
    for name in sorted(datasets):
        if not is_path(name):
            for tail in filter(datasets.__contains__, tails(name)):
                longer[tail].append(name)
    for short, (name, *rivals) in longer.items():
        if not rivals and datasets[short] != datasets[name]:
            yield LookAlike(short, name, "one lacks the database or schema")
