"""Groups the events of one batch that differ only in their time, their run and its state.

A record keeps only the earliest and the latest of what is said, so of such a group the first and the last event say
all there is about its job and its datasets. In a backlog, that spares most of the fold's work.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from lineagewatch.events.facts import JobFact
from lineagewatch.state.run_merge import RunEvidence, evidence_of


class _Group:
    __slots__ = ("evidence", "first", "last")

    def __init__(self, fact: JobFact) -> None:
        self.first = self.last = fact
        self.evidence = evidence_of(fact)


class Repeats:
    """Takes every job event of a batch, and gives back those that matter to jobs and datasets."""

    def __init__(self) -> None:
        self._groups: dict[JobFact, _Group] = {}

    def add(self, fact: JobFact) -> RunEvidence:
        """Add the event to its group, and return what each event of that group says of its run."""
        # A run's word outranks a declaration's, so the two are no repeats of each other.
        gist = replace(fact, time=0, run=fact.run and "any", state="", starts=False, parent=None)
        if (group := self._groups.get(gist)) is None:
            group = self._groups[gist] = _Group(fact)
        elif (fact.time, fact.run) > (group.last.time, group.last.run):
            group.last = fact
        elif (fact.time, fact.run) < (group.first.time, group.first.run):
            group.first = fact
        return group.evidence

    def first_and_last(self) -> Iterator[JobFact]:
        """Yield the earliest and the latest event of each group."""
        for group in self._groups.values():
            yield group.first
            if group.last is not group.first:
                yield group.last
