"""Tells which erasures an inspection, a purge or a reported version can change."""

from typing import NamedTuple

from lineagewatch.events import marks
from lineagewatch.events.facts import DatasetFact
from lineagewatch.rules.erasure.incremental.affected import AffectedErasures
from lineagewatch.rules.erasure.incremental.caches import CachedHistories
from lineagewatch.rules.erasure.incremental.writes import WriteChange
from lineagewatch.state.changes import Changes
from lineagewatch.state.timeline import BEGINNING, first_tick, last_tick, time_of


class Consequences(NamedTuple):
    datasets: set[str]  # whose histories must be read anew
    restart: int  # the erasures to solve anew
    rejudge: int  # those whose verdicts may differ all the same


class Observations:
    def __init__(self, histories: CachedHistories, affected: AffectedErasures) -> None:
        self._histories = histories
        self._graph = histories.graph
        self._affected = affected

    def notice(self, changes: Changes, renamed: set[str]) -> Consequences:
        histories, resolve = self._histories, self._graph.resolve
        for name in renamed:
            histories.known_logs.pop(name, None)
            histories.known_versions.pop(name, None)
        datasets, restart, rejudge = set(), 0, 0
        for fact in changes.observations:
            name = resolve(fact.dataset.name)
            if self._corrects_runs(name, fact):
                datasets.add(name)
                restart |= self._around(name)
            elif fact.inspection or fact.purged_before is not None:
                rejudge |= self._affected.watchers(name)
            histories.known_logs.pop(name, None)
        for emitted, versions in changes.versions.items():
            histories.known_versions.pop(name := resolve(emitted), None)
            if self._affected.watchers(name):
                since = min(versions.values())
                restart |= self._reading_old_versions(name, since) | self._affected.moved_since(first_tick(since), name)
        return Consequences(datasets, restart, rejudge)

    def _corrects_runs(self, dataset: str, fact: DatasetFact) -> bool:
        """Tell whether it is an inspection, and no mere repeat with nothing written since the one before."""
        if fact.inspection is None:
            return False
        log = self._histories.known_logs.get(dataset)
        if fact.inspection.commits or fact.inspection.since is None or not log or not log.looks:
            return True
        edges = self._graph.feeds_into(dataset)
        ends = [timeline.reach[-1] for edge in edges for _, timeline in self._graph.timelines(edge.shape)]
        return max(ends, default=BEGINNING) >= first_tick(fact.inspection.since)

    def _around(self, dataset: str) -> int:
        """Return the erasures whose data reached the dataset, or could from an input."""
        mask = self._affected.watchers(dataset)
        for source in self._graph.predecessors(dataset):
            mask |= self._affected.watchers(source)
        return mask

    def _reading_old_versions(self, dataset: str, since: int) -> int:
        """Return the erasures whose data left the dataset after the oldest version that was read since then."""
        versions = self._histories.versions(dataset)
        if len(versions) < 2 and not self._histories.profiles[dataset].table_format:
            return 0
        read_since = [version for version in versions if version.last_read is not None and version.last_read >= since]
        if not read_since:
            return 0
        undated = any(
            version.superseded is not None and version.superseded < version.first_seen for version in read_since
        )
        oldest = BEGINNING if undated else first_tick(min(version.first_seen for version in read_since))
        return self._affected.moved_since(oldest, dataset)

    def may_own_a_commit(self, write: WriteChange) -> bool:
        """Tell whether the run is older than its table's last inspection, so that it may change what that means."""
        looks = self._histories.table_log(write.edge.dataset).looks if self._graph.store.observations else []
        return bool(looks) and write.since <= last_tick(looks[-1].time)

    def disturbed_by(self, write: WriteChange) -> int:
        """Return the erasures for which a write does more than its event says."""
        edge, histories = write.edge, self._histories
        if self.may_own_a_commit(write):
            return self._around(edge.dataset)
        mask = 0
        for source in filter(self._affected.watchers, edge.inputs) if edge.reads_versions else ():
            mask |= self._reading_old_versions(source, time_of(write.since))
        # A drop ends old versions, and starts their numbers anew.
        if edge.drops or marks.CREATES_ONCE in edge.marks:
            watchers = self._affected.watchers(edge.dataset)
            if watchers and (histories.profiles[edge.dataset].table_format or histories.versions(edge.dataset)):
                return mask | watchers
        return mask
