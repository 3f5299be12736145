"""Matches names against the policy's globs, in any spelling."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import translate
from functools import lru_cache
from typing import TypeVar, cast

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from lineagewatch.events.edits import renamed, renamed_rows
from lineagewatch.events.facts import Blob, DatasetFact, ErasureCommand, Fact, JobFact, Mention, Parent
from lineagewatch.events.names import canonical_pattern, is_caseless, is_path, spellings_by_host, split_name
from lineagewatch.policy.imports.model import DeclaredIndex, Imported, TagMapping
from lineagewatch.policy.model import DatasetSettings, FoldSettings, JobSettings, Policy, PolicySection

Settings = TypeVar("Settings", bound=PolicySection)

_WILDCARD = re.compile(r"[*?\[]")
_ESCAPED = re.compile(r"\[[*?\[]\]")


def escape_pattern(name: str) -> str:
    """Return the pattern that matches this name alone."""
    return _WILDCARD.sub(r"[\g<0>]", name)


def plain_name(pattern: str) -> str | None:
    """Return the one name that the pattern matches, or None if it has a wildcard."""
    return None if _WILDCARD.search(_ESCAPED.sub("", pattern)) else _ESCAPED.sub(lambda found: found[0][1], pattern)


def policy_key(name: str) -> str:
    """Return the name as a YAML key that matches it alone."""
    return json.dumps(escape_pattern(name), ensure_ascii=False)


class Patterns:
    """A drafted policy names thousands of datasets one by one, so plain names are looked up, not matched."""

    def __init__(self, patterns: Iterable[str], of_datasets: bool) -> None:
        self._of_datasets = of_datasets
        self._plain: dict[str, list[int]] = {}
        self._globs: list[tuple[int, re.Pattern[str], re.Pattern[str]]] = []
        self._match_all: list[int] = []
        for index, pattern in enumerate(patterns):
            if pattern == "*":
                self._match_all.append(index)
                continue
            spellings = _dataset_spellings(pattern) if of_datasets else {pattern}
            for spelling in spellings:
                self._plain.setdefault(spelling, []).append(index)
            if _WILDCARD.search(pattern):
                expression = "|".join(map(translate, spellings))
                self._globs.append((index, re.compile(expression), re.compile(expression, re.IGNORECASE)))

    def matching(self, names: Iterable[str]) -> list[int]:
        """Return the positions of the patterns that match any of these names, in order."""
        found: set[int] = set()
        for name in names if self._plain or self._match_all else ():
            found.update(self._match_all)
            for spelling in {name, *spellings_by_host(name)} if self._of_datasets else (name,):
                found.update(self._plain.get(spelling, ()))
                if self._globs:
                    caseless = self._of_datasets and is_caseless(spelling)
                    found.update(
                        one for one, exact, loose in self._globs if (loose if caseless else exact).match(spelling)
                    )
        return sorted(found)


def _dataset_spellings(pattern: str) -> set[str]:
    spelled = canonical_pattern(pattern)
    namespace, name = split_name(spelled)
    # `postgres://*` must not come to mean the default port only.
    any_port = re.sub(r"(?<=\*):\d+$", "", namespace) if not re.search(r"\*:\d", pattern) else namespace
    # A list of hosts stands for each of them, unless it has a wildcard: `kafka://one,*` is not every cluster.
    by_host = () if "*" in namespace else spellings_by_host(spelled)
    return {pattern, spelled, f"{any_port}/{name}" if name else any_port, *by_host}


class PolicyIndex:
    """A policy, ready to be asked about one dataset or job. For each setting, the first match wins."""

    def __init__(self, policy: Policy) -> None:
        self.adopt_datasets(policy)
        self.declared = DeclaredIndex(policy.declared)
        self.mapping = TagMapping(policy.mapping)
        self.job_patterns = Patterns(policy.jobs, of_datasets=False)
        self.erasure_datasets = Patterns(policy.erasure.datasets, of_datasets=True)
        self.erasure_jobs = Patterns(policy.erasure.jobs, of_datasets=False)
        self.erasure_sources = Patterns(map(escape_pattern, policy.erasure.sources), of_datasets=True)
        self._job_entries = list(policy.jobs.values())
        self._slashless = {index for index, pattern in enumerate(policy.jobs) if "/" not in pattern and pattern != "*"}
        self._jobs: dict[str, JobSettings] = {}
        self._job_combinations: dict[tuple[int, ...], JobSettings] = {}

    def adopt_datasets(self, policy: Policy) -> None:
        """Answer by a policy that differs from the former under `datasets` alone."""
        self.policy = policy
        self.dataset_patterns = Patterns(policy.datasets, of_datasets=True)
        self._dataset_entries = list(policy.datasets.values())
        self._plain_datasets = {index for index, pattern in enumerate(policy.datasets) if plain_name(pattern)}
        self._datasets: dict[tuple[int, ...], DatasetSettings] = {}
        self.has_backups = any(settings.backup for settings in self._dataset_entries)

    def dataset(self, names: Collection[str]) -> DatasetSettings:
        """Return the settings of the one dataset that has all these names."""
        settings = self._matched(names)
        may_rotate = self.has_backups and not settings.hold
        if may_rotate and (period := settings.backup or self._matched(_with_folders(names)).backup):
            # The rotation is said to take everything, old versions too.
            return settings.model_copy(update={"backup": period, "expires": period, "history": 0})
        return settings

    def _matched(self, names: Iterable[str]) -> DatasetSettings:
        matches = tuple(self.dataset_patterns.matching(names))
        return _first_wins(DatasetSettings, self._dataset_entries, matches, self._datasets)

    def names_plainly(self, names: Collection[str]) -> bool:
        """Tell whether an entry without wildcards, or an import, names the dataset that has these names."""
        if self.erasure_sources.matching(names) or self.declared.mentions(names):
            return True
        return not self._plain_datasets.isdisjoint(self.dataset_patterns.matching(names))

    def job(self, job: str) -> JobSettings:
        """Return the job's settings: the policy's own, and else those that its imports declare."""
        if (settings := self._jobs.get(job)) is None:
            settings = self._own_job(job)
            if imported := self.imported_settings(job):
                settings = settings.model_copy(update={key: said.value for key, said in imported.items()})
            self._jobs[job] = settings
        return settings

    def imported_settings(self, job: str) -> dict[str, Imported]:
        """Return those of the job's settings that come from an import, each with its file."""
        imported = self.declared.job_settings(job)
        return {key: said for key, said in imported.items() if getattr(self._own_job(job), key, "") is None}

    def file_of(self, job: str, setting: str) -> str | None:
        """Return the file that a job's setting comes from, if it was imported."""
        imported = self.imported_settings(job).get(setting)
        return imported.file if imported else None

    def _own_job(self, job: str) -> JobSettings:
        return _first_wins(JobSettings, self._job_entries, tuple(self.job_matches(job)), self._job_combinations)

    def job_matches(self, job: str) -> list[int]:
        """Return the positions of its patterns. As in a qedro.yaml, one with no slash may match the bare name."""
        whole = self.job_patterns.matching([job])
        if not self._slashless:
            return whole
        return sorted(self._slashless.intersection(self.job_patterns.matching([split_name(job)[1]])).union(whole))


def _with_folders(names: Iterable[str]) -> Iterator[str]:
    """Yield each path as `FOLDER/*` would match it, and the folders above it: a backup is one with all its files."""
    for name in filter(is_path, names):
        yield f"{name}/"
        root = split_name(name)[0]
        while len(name := name.rpartition("/")[0]) >= len(root):
            yield name


def _first_wins(
    kind: type[Settings],
    entries: list[Settings],
    matches: tuple[int, ...],
    cache: dict[tuple[int, ...], Settings],
) -> Settings:
    if (settings := cache.get(matches)) is None:
        values = {key: value for index in reversed(matches) for key, value in entries[index] if value is not None}
        settings = cache[matches] = cast(Settings, kind.model_construct(**values))
    return settings


class Folding:
    """The first glob that matches a name takes its place."""

    def __init__(self, settings: FoldSettings) -> None:
        self.settings = settings
        self.is_on = bool(settings.jobs or settings.datasets)
        #: The names under which the folded datasets are shown.
        self.datasets = [canonical_pattern(pattern) for pattern in settings.datasets]
        self._dataset_patterns = Patterns(settings.datasets, of_datasets=True)
        self._job_patterns = Patterns(settings.jobs, of_datasets=False)
        self._dataset = lru_cache(maxsize=65_536)(self._fold_dataset)

    def __call__(self, fact: Fact) -> Fact:
        match fact:
            case Blob() if self.datasets and (rows := renamed_rows(fact, self._dataset)):
                return replace(fact, rows=Raw(msgspec.json.encode(rows)))
            case JobFact():
                return replace(
                    fact,
                    job=self._job(fact.job),
                    parent=fact.parent and Parent(self._job(fact.parent.job), fact.parent.run),
                    inputs=tuple(dict.fromkeys(self._mention(said, written=False) for said in fact.inputs)),
                    outputs=tuple(dict.fromkeys(self._mention(said, written=True) for said in fact.outputs)),
                )
            case DatasetFact(search=None):
                return self._dataset_fact(fact)
            case ErasureCommand():
                # A word on one member must not clear them all. An opening names the whole, and keeps the member to
                # show that it erased only a part.
                opened = (self._dataset(name)[0] for name in fact.datasets if fact.action == "open")
                kept = (name for name in fact.datasets if fact.action == "open" or not self.is_member(name))
                return replace(fact, datasets=tuple(dict.fromkeys((*kept, *opened))))
        return fact

    def is_member(self, name: str) -> bool:
        """Tell whether the name is one of those that are folded into a dataset."""
        return self._dataset(name)[1]

    def _job(self, job: str) -> str:
        matches = self._job_patterns.matching([job])
        return self.settings.jobs[matches[0]] if matches else job

    def _fold_dataset(self, name: str) -> tuple[str, bool]:
        """Return the dataset that a name belongs to, and whether the name is only a member of it."""
        matches = () if name in self.datasets else self._dataset_patterns.matching([name])
        return (self.datasets[matches[0]], True) if matches else (name, False)

    def _mention(self, said: Mention, written: bool) -> Mention:
        if not self.datasets:
            return said
        is_member = self.is_member(said.name)
        said = renamed(said, self._dataset, written=written)
        return replace(said, version="") if is_member else said  # Each member counts its own versions.

    def _dataset_fact(self, fact: DatasetFact) -> DatasetFact:
        is_member = self.is_member(fact.dataset.name)
        fact = replace(fact, dataset=self._mention(fact.dataset, written=True))
        if not is_member:
            return fact
        # Rows that were found in a member are in the whole. Nothing else that is seen of one says anything of it.
        probe = fact.probe and replace(fact.probe, counts=tuple(count for count in fact.probe.counts if count.rows))
        return replace(fact, inspection=None, probe=probe, purged_before=None)
