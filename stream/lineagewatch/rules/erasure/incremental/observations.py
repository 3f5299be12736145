"""Says what inspections, purges, counts and reported versions mean for the erasures.

Invariant: an observation reaches an erasure only by changing a dataset's write histories, the lapse of its old
versions, or what a count finds. Each is compared before and after, and an erasure is left alone if none differs.

Example: the hourly inspection of a table shows no new commit, and no run has ended since the one before. The histories
stay. A request that has waited for a VACUUM is judged again only once the oldest retained version is past its removal.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

from lineagewatch.events import marks
from lineagewatch.rules.erasure.explain.copies import lapse_of
from lineagewatch.rules.erasure.incremental.affected import AffectedErasures
from lineagewatch.rules.erasure.incremental.caches import CachedHistories
from lineagewatch.rules.erasure.incremental.changes import WriteChange
from lineagewatch.rules.erasure.solver.inspected import TableLog
from lineagewatch.rules.erasure.solver.writes import WriteHistory
from lineagewatch.state.changes import Changes
from lineagewatch.state.inspections import Inspected
from lineagewatch.state.merge import join_version_uses
from lineagewatch.state.probes import Probed
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick, first_tick, last_tick, time_of


class Consequences(NamedTuple):
    restart: int  # the erasures to solve anew
    rejudge: int  # those whose verdicts may differ all the same
    corrected: dict[str, Tick]  # the datasets whose write histories have changed, and from when


class _Reported(NamedTuple):
    """What a batch says of one dataset's versions."""

    dataset: str
    since: Tick
    revise_from: Tick  # A retried run counts as reading each of its versions for as long as anybody does.
    oldest: Tick  # what `oldest_version_read` said before


class Observations:
    """Follows each batch in two steps: `outdate`, and then `consequences` and `reported_versions`."""

    def __init__(self, histories: CachedHistories, affected: AffectedErasures) -> None:
        self._histories = histories
        self._graph = histories.graph
        self._affected = affected
        self._former_logs: dict[str, TableLog] = {}  # by dataset: the last that anything was solved with
        self._reported: list[_Reported] = []

    def outdate(self, changes: Changes, renamed: set[str]) -> None:
        """Drop from the caches what the batch has outdated. Call it before the histories are read again."""
        histories, resolve = self._histories, self._graph.resolve
        for emitted in [*(one.dataset for one in changes.inspections), *(name for name, _ in changes.purges)]:
            if log := histories.known_logs.pop(name := resolve(emitted), None):
                self._former_logs[name] = log
        for probed in changes.probes:
            histories.known_probes.pop(resolve(probed.dataset), None)
        for name in renamed:
            for known in (histories.known_logs, histories.known_probes, histories.known_versions, self._former_logs):
                known.pop(name, None)
        reports: dict[str, list[tuple[int, str]]] = {}
        for emitted, versions in changes.versions.items():
            reports.setdefault(resolve(emitted), []).extend((time, name) for name, time in versions.items())
        self._reported = [self._take_versions(name, sorted(found)) for name, found in reports.items()]

    def _take_versions(self, dataset: str, reports: list[tuple[int, str]]) -> _Reported:
        """Bring the dataset's versions up to date, given when the batch first names each, in order."""
        histories, time = self._histories, reports[0][0]
        since = read_before = first_tick(time)
        if (known := histories.known_versions.get(dataset)) is None:  # No solution rests on their dates.
            return _Reported(dataset, since, since, FOREVER)
        oldest = histories.oldest_version_read(dataset, time)
        stored = [self._graph.store.versions(name) for name in self._graph.aliases.names(dataset)]
        for _, name in reports:
            former = known.take(name, reduce(join_version_uses, (uses[name] for uses in stored if name in uses)))
            if former is None:
                del histories.known_versions[dataset]
                if histories.versions(dataset).count_up != known.count_up and len(known) > 1:
                    since = BEGINNING  # They are now in order of time.
                return _Reported(dataset, since, BEGINNING, oldest)
            if former.name == name and former.last_read is not None:
                read_before = min(read_before, first_tick(former.last_read))
        return _Reported(dataset, since, read_before, oldest)

    def consequences(self, changes: Changes, reinspected: set[str]) -> Consequences:
        """Call it once the histories have followed the batch."""
        restart, corrected = 0, {}
        for name in reinspected:
            if (correction := self._correction(name)) is not None:
                corrected[name], affected = correction
                restart |= affected
        for probed in changes.probes:
            restart |= self._recounted(probed)
        return Consequences(restart, self._relapsed(changes, corrected), corrected)

    def reported_versions(self) -> Iterator[tuple[str, Tick, int, Tick]]:
        """Yield each dataset with a reported version and from when that bears on it and its readers.

        With it come the erasures that it may change, and from when to revise those.
        """
        for dataset, since, revise_from, oldest in self._reported:
            mask = 0
            if self._affected.watchers(dataset):
                oldest = min(oldest, since, self._histories.oldest_version_read(dataset, time_of(since)))
                mask = self._affected.moved_since(oldest, dataset)
            yield dataset, since, mask, revise_from

    def _correction(self, dataset: str) -> tuple[Tick, int] | None:
        """Return from when inspections have changed the dataset's histories, if they have, and for which erasures."""
        histories, former = self._histories, self._former_logs.get(dataset)
        if former is None or former.last is None:
            return BEGINNING, self._around(dataset)
        before, after = dict(_runs(histories.corrected(dataset, former))), dict(_runs(histories.into(dataset)))
        changed = [(*run[:2], before.get(run) or after[run]) for run in before.keys() ^ after.keys()]
        if not changed:
            return None
        # Each of these lets a write bear on an erasure whose data has long been gone.
        if (
            any(history.looks_back or (start == end and history.inputs) for start, end, history in changed)
            or any(map(histories.has_runs_looking_back, self._graph.successors(dataset)))
            or (self._affected.is_erased(dataset) and any(history.edge.inputs for *_, history in changed))
        ):
            return BEGINNING, self._around(dataset)
        since, affected = Tick(min(start for start, *_ in changed) - 1), 0
        for edge in {history.edge for *_, history in changed}:
            affected |= self._affected.affected(edge, since, None)
        return since, affected

    def _recounted(self, probed: Probed) -> int:
        """Return the erasures for which a repeat matters. Those with another answer are put together anew anyway."""
        if probed.previous is None:
            return 0
        graph, (start, _) = self._graph, probed.previous
        dataset = graph.resolve(probed.dataset)
        if sum(probes.spans.reach[-1] >= start for probes in graph.probes(dataset)) > 1:
            return self._affected.watchers(dataset)  # Under another name, another answer may lie between the two.
        edges = graph.feeds_into(dataset) if self._affected.keeps_data(dataset) else ()
        may_have_filled = any(
            edge.streaming or timeline.reach[-1] >= start
            for edge in edges
            for _, timeline in graph.timelines(edge.shape)
        )
        return self._affected.recounted(dataset, probed.previous, may_have_filled)

    def _relapsed(self, changes: Changes, corrected: dict[str, Tick]) -> int:
        """Return the erasures whose rows now leave some table's old versions at another time."""
        resolve, lapses, affected = self._graph.resolve, self._histories.known_lapses, 0
        suspects = {(name, removed) for name in corrected for removed in lapses.get(name, ())}
        for inspected in changes.inspections:
            name = resolve(inspected.dataset)
            suspects.update((name, removed) for removed in self._in_question(name, inspected))
        for emitted, purge in changes.purges:
            name = resolve(emitted)
            suspects.update(
                (name, removed)
                for removed, lapse in lapses.get(name, {}).items()
                if (lapse is None or lapse >= purge.time) and time_of(removed) <= purge.before
            )
        for name, removed in suspects:
            former, lapse = lapses[name][removed], lapse_of(self._histories, name, removed)
            if former != (lapse.time if lapse else None):
                affected |= self._affected.moved_since(removed, name)
        return affected

    def _in_question(self, dataset: str, inspected: Inspected) -> list[Tick]:
        """Return the removals whose lapse the inspection may bring forward, or prove wrong."""
        state, time, lapses = inspected.state, inspected.time, self._histories.known_lapses.get(dataset, {})
        if state.format == "folder" and self._histories.profiles[dataset].old_versions != "unknown_format":
            return []
        if (harmless := self._histories.harmless.get(dataset)) and harmless[0] == state and time in harmless[1]:
            return []
        is_retaining = state.oldest_retained is not None and state.format != "folder"
        retained = first_tick(state.oldest_retained or 0) if is_retaining else FOREVER
        claimed = {removed: lapse for removed, lapse in lapses.items() if removed >= retained and lapse is not None}
        suspects = [removed for removed, lapse in claimed.items() if lapse <= time]
        if state.format != "absent":
            suspects += (one for one, lapse in lapses.items() if one < retained and (lapse is None or lapse > time))
        if not suspects:
            self._histories.harmless[dataset] = state, range(time, min(claimed.values(), default=time_of(FOREVER)))
        return suspects

    def _around(self, dataset: str) -> int:
        """Return the erasures whose data reached the dataset, or could from an input."""
        mask = self._affected.watchers(dataset)
        for source in self._graph.predecessors(dataset):
            mask |= self._affected.watchers(source)
        return mask

    def fed_by_old_versions(self, write: WriteChange) -> int:
        """Return the erasures whose data the run may have got from a version that it read."""
        mask = 0
        for source in filter(self._affected.watchers, write.edge.inputs):
            oldest = self._histories.oldest_version_read(source, time_of(write.since))
            mask |= self._affected.moved_since(oldest, source)
        return mask

    def may_own_a_commit(self, write: WriteChange) -> bool:
        """Tell whether the run is older than its table's last inspection, so that it may change what that means."""
        last = self._graph.last_inspected(write.edge.dataset) if self._graph.store.inspections else None
        return last is not None and write.since <= last_tick(last)

    def disturbed_by(self, write: WriteChange) -> int:
        """Return the erasures for which a write does more than its event says."""
        edge, histories = write.edge, self._histories
        if self.may_own_a_commit(write):
            return self._around(edge.dataset)
        # A drop ends old versions, and starts their numbers anew.
        if edge.drops or marks.CREATES_ONCE in edge.marks:
            watchers = self._affected.watchers(edge.dataset)
            if watchers and (histories.profiles[edge.dataset].table_format or histories.versions(edge.dataset)):
                return watchers
        return 0


def _runs(histories: Iterable[WriteHistory]) -> Iterator[tuple[tuple[Tick, Tick, object], WriteHistory]]:
    """Yield each run's span and all else that the solver reads of it, with its history."""
    for history in histories:
        edge = history.edge
        is_proven = history.observed and marks.DOUBTED in edge.marks
        meaning = (
            edge.shape,
            history.status,
            history.mode,
            history.completed,
            history.as_of,
            history.reloads,
            is_proven,
        )
        for start, end in zip(history.timeline.starts, history.timeline.ends, strict=True):
            yield (start, end, meaning), history
