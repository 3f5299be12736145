"""Folds the names that change with every run into one job or dataset, before facts are stored."""

from functools import lru_cache

from msgspec import Raw, json
from msgspec.structs import replace

from lineagewatch.events.edits import renamed, renamed_rows
from lineagewatch.events.facts import Blob, DatasetFact, ErasureCommand, Fact, JobFact, Mention, Parent
from lineagewatch.events.names import canonical_pattern
from lineagewatch.policy.model import FoldSettings
from lineagewatch.policy.patterns import Patterns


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
                return replace(fact, rows=Raw(json.encode(rows)))
            case JobFact():
                return replace(
                    fact,
                    job=self._job(fact.job),
                    parent=fact.parent and Parent(self._job(fact.parent.job), fact.parent.run),
                    inputs=tuple(dict.fromkeys(self._mention(said, written=False) for said in fact.inputs)),
                    outputs=tuple(dict.fromkeys(self._mention(said, written=True) for said in fact.outputs)),
                )
            case DatasetFact():
                return self._dataset_fact(fact)
            case ErasureCommand():
                # A word on one member must not clear them all. It still opens the request, for the whole.
                names = (self._dataset(name) for name in fact.datasets)
                kept = (name for name, is_member in names if not is_member or fact.action == "open")
                return replace(fact, datasets=tuple(dict.fromkeys(kept)))
        return fact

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
        _, is_member = self._dataset(said.name)
        said = renamed(said, self._dataset, written=written)
        return replace(said, version="") if is_member else said  # Each member counts its own versions.

    def _dataset_fact(self, fact: DatasetFact) -> DatasetFact:
        _, is_member = self._dataset(fact.dataset.name)
        fact = replace(fact, dataset=self._mention(fact.dataset, written=True))
        if not is_member:
            return fact
        # Rows that were found in a member are in the whole. Nothing else that is seen of one says anything of it.
        probe = fact.probe and replace(fact.probe, counts=tuple(count for count in fact.probe.counts if count.rows))
        return replace(fact, inspection=None, probe=probe, purged_before=None)
