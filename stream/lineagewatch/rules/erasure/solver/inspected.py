"""Holds what runs claimed against what their table's log or files showed."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate, chain, groupby
from operator import itemgetter
from typing import NamedTuple

from lineagewatch.common.times import SECOND
from lineagewatch.events import marks
from lineagewatch.events.facts import Commit
from lineagewatch.rules.erasure.solver.intervals import first_held, union
from lineagewatch.rules.erasure.solver.modes import Mode, claims_overwrite, reloads_from_outside
from lineagewatch.rules.erasure.solver.writes import CLOCK_SLACK, NO_SHAPE, WriteHistory
from lineagewatch.rules.profiles import Profile
from lineagewatch.state.inspections import Inspections
from lineagewatch.state.records import NO_JOB, Status
from lineagewatch.state.timeline import FOREVER, Tick, Timeline, first_tick, last_tick, later_by, span, time_of
from lineagewatch.state.wiring import OutputEdge

_WHOLE = ("replaced", "refilled")


class TableLog:
    """What all inspections and purges of one dataset add up to, as of when it is made."""

    def __init__(self, dataset: str, parts: list[Inspections]) -> None:
        self.dataset = dataset
        states = [entry for part in parts for entry in part.states.items()]
        #: The time of the latest inspection.
        self.last = max((times[-1] for _, times in states), default=None)
        #: When inspections found a Delta or Iceberg table, a plain folder, and nothing.
        self.as_table, self.as_folder, self.as_absent = (
            array("q", sorted(chain.from_iterable(times for state, times in states if state.format in formats)))
            for formats in (("delta", "iceberg"), ("folder",), ("absent",))
        )
        self.purges = sorted(purge for part in parts for purge in part.purges)
        self.commits = sorted(_as_last_seen(parts), key=lambda commit: commit.time)
        self._times = [commit.time for commit in self.commits]
        self._first_times = {time for part in parts for time in part.extent.first_commits}
        self._covered = union([(), *(part.extent.covered for part in parts)])
        retaining = sorted(
            (state.oldest_retained, times[-1])
            for state, times in states
            if state.oldest_retained is not None and state.format != "folder"
        )
        self._oldest_retained = [oldest for oldest, _ in retaining]
        self._last_retaining = list(accumulate((time for _, time in retaining), max))
        files = sorted(
            (time, state.format, state.oldest_file, state.newest_file or 0, state.newest_file)
            for state, times in states
            if state.oldest_file is not None
            for time in times
        )
        self._files = [max(equal) for _, equal in groupby(files, lambda entry: entry[2:])]

    def between(self, start: int, end: int) -> list[Commit]:
        # Logs count in milliseconds.
        return self.commits[bisect_left(self._times, start - start % 1000) : bisect_right(self._times, end)]

    def begins_with(self, commit: Commit) -> bool:
        """Tell whether the commit is the first of a table."""
        return commit.time in self._first_times

    def covers(self, start: Tick, end: Tick) -> bool:
        """Tell whether every commit between the two is known."""
        place = bisect_right(self._covered, start)
        return bool(place & 1) and end < self._covered[place]

    def files_after(self, time: int) -> Iterator[tuple[int, int | None]]:
        """Yield the times of the oldest and the newest file, as inspections from then on saw them in turn."""
        places = range(bisect_left(self._files, time, key=itemgetter(0)), len(self._files))
        return ((self._files[place][2], self._files[place][4]) for place in places)

    def last_retaining(self, removed_at: int) -> int | None:
        """Return the time of the last inspection to find that rows which were removed then may still be in files."""
        place = bisect_right(self._oldest_retained, removed_at)
        return time if place and (time := self._last_retaining[place - 1]) >= removed_at else None


def _as_last_seen(parts: list[Inspections]) -> set[Commit]:
    """Return the commits. Where inspections disagree on the kind of one, the later corrects the earlier."""
    seen = sorted(((time, commit) for part in parts for commit, time in part.commits.items()), key=itemgetter(0))
    last = {(commit.time, commit.version): time for time, commit in seen}
    kinds = {
        (commit.time, commit.version, commit.kind) for time, commit in seen if time == last[commit.time, commit.version]
    }
    return {commit for _, commit in seen if not commit.version or (commit.time, commit.version, commit.kind) in kinds}


class _Correction(NamedTuple):
    mode: Mode
    observed: bool
    as_of: Tick | None = None


def commits_without_run(log: TableLog, reported: list[WriteHistory]) -> list[Commit]:
    """Return the commits that fall in no run of the table: its writes without lineage."""
    spans = [
        (first_tick(time_of(start) - 999), min(later_by(end, 1), FOREVER))
        for history in reported
        if history.status is not Status.DECLARED and history.edge.job != NO_JOB
        for start, end in zip(history.timeline.starts, history.timeline.ends, strict=True)
    ]
    running = union([(), *spans])
    return [commit for commit in log.commits if first_held(running, tick := first_tick(commit.time)) != tick]


def held_against(
    log: TableLog, reported: list[WriteHistory], profile: Profile, erases: Callable[[OutputEdge], bool]
) -> list[WriteHistory]:
    """Return the histories split by what each run really did. Runs that wrote nothing are left out."""
    unclaimed = commits_without_run(log, reported)
    judge = _Judge(log, [commit for commit in unclaimed if commit.kind in ("added", "rewrote", *_WHOLE)])
    found = []
    for history in reported:
        if history.status in (Status.UNFINISHED, Status.DECLARED) or history.edge.streaming or erases(history.edge):
            found.append(history)
            continue
        places: dict[_Correction | None, list[int]] = {}
        for index, (start, end) in enumerate(zip(history.recorded.starts, history.recorded.ends, strict=True)):
            places.setdefault(judge.correction(history, start, end), []).append(index)
        found += (_part(history, indexes, correction, profile) for correction, indexes in places.items() if correction)
    return [*found, *_unreported(log, unclaimed, profile), *_seen_gone(log, reported)]


def _part(history: WriteHistory, indexes: list[int], correction: _Correction, profile: Profile) -> WriteHistory:
    recorded, timeline = (
        Timeline((whole.starts[index], whole.ends[index]) for index in indexes)
        for whole in (history.recorded, history.timeline)
    )
    reloads = reloads_from_outside(history.edge, correction.mode, profile)
    return replace(history, recorded=recorded, timeline=timeline, reloads=reloads, **correction._asdict())


class _Judge:
    def __init__(self, log: TableLog, unclaimed: list[Commit]) -> None:
        self._log = log
        self._unclaimed = unclaimed

    def correction(self, history: WriteHistory, start: Tick, end: Tick) -> _Correction | None:
        """Return what one run did, or None if it wrote nothing."""
        as_reported = _Correction(history.mode, observed=False)
        commits = self._log.between(time_of(start), time_of(end))
        if marks.RESTORED in history.edge.marks:
            times = [commit.as_of for commit in commits if commit.as_of is not None]
            return _Correction(Mode.REPLACE, True, last_tick(min(times)) if times else None)
        if history.mode is Mode.PERHAPS_DROP:
            return _Correction(Mode.APPEND, True) if self._outlived(start, end) else as_reported
        if history.mode not in (Mode.REPLACE, Mode.UNKNOWN, Mode.APPEND) or marks.RENAME in history.edge.marks:
            return as_reported
        if _replaces(history, commits):
            return _Correction(Mode.REPLACE, True)
        if commits and commits[0].kind in ("added", "rewrote") and self._log.begins_with(commits[0]):
            return _Correction(Mode.APPEND, True)  # The table began with files that were there, as CONVERT has it.
        if not self._log.covers(start, end):
            return self._by_file_times(history, time_of(start), time_of(end)) or as_reported
        if commits:
            # An emptying shows as a delete, which says nothing of what is left.
            emptied = marks.TRUNCATE in history.edge.marks and all(commit.kind == "rewrote" for commit in commits)
            return as_reported if emptied else _Correction(Mode.APPEND, True)
        # An event without a START says nothing of how long before it the run wrote.
        earliest = 0 if start == end else time_of(start) - CLOCK_SLACK
        nearby = {commit.kind for commit in self._unclaimed if earliest <= commit.time <= time_of(end) + CLOCK_SLACK}
        if not nearby:
            return None
        return _Correction(Mode.APPEND, False) if nearby.isdisjoint(_WHOLE) else as_reported

    def _outlived(self, start: Tick, end: Tick) -> bool:
        """Tell whether the table's log, or files from before, were still there after a drop."""
        files = self._log.files_after(time_of(end))
        return self._log.covers(start, end) or any(oldest < time_of(start) for oldest, _ in files)

    def _by_file_times(self, history: WriteHistory, start: int, end: int) -> _Correction | None:
        if history.status is not Status.COMPLETED or history.mode is Mode.APPEND or start == end:
            return None
        for oldest, newest in self._log.files_after(end):
            if newest is None:
                continue
            slack = 0 if oldest % SECOND else SECOND  # Object stores count whole seconds.
            if oldest < start - slack:
                return _Correction(Mode.APPEND, True)
            if newest <= end + slack:
                return _Correction(Mode.REPLACE, True)
        return None


def _replaces(history: WriteHistory, commits: list[Commit]) -> bool:
    kinds = [commit.kind for commit in commits]
    if history.mode is Mode.APPEND and len(kinds) > 1:
        return False  # One of them may be another writer's.
    # A filtered overwrite can rewrite all files in one commit, and add its rows in the next.
    return "replaced" in kinds or (kinds == ["refilled"] and claims_overwrite(history.edge))


def _unreported(log: TableLog, unclaimed: list[Commit], profile: Profile) -> Iterator[WriteHistory]:
    """Yield the whole overwrites without lineage, which are reloads from outside. Other such writes carry nothing."""
    vouched_for = profile.settings.unreported_inputs == "clean"
    for kind, mode in (("replaced", Mode.REPLACE), ("refilled", Mode.APPEND)):
        if times := [commit.time for commit in unclaimed if commit.kind == kind]:
            yield _without_run(log.dataset, times, mode, reloads=not vouched_for)


def _seen_gone(log: TableLog, reported: list[WriteHistory]) -> Iterator[WriteHistory]:
    """Yield a drop for each inspection that found nothing after a reported one. A mistyped location is empty too."""
    times = []
    for time in log.as_absent if any(history.mode is Mode.PERHAPS_DROP for history in reported) else ():
        started = [
            (history.recorded.starts[place - 1], history.mode is Mode.PERHAPS_DROP)
            for history in reported
            if (place := history.recorded.position(last_tick(time), FOREVER))
        ]
        if started and max(started)[1]:
            times.append(time)
    if times:
        yield _without_run(log.dataset, times, Mode.DROP, reloads=False)


def _without_run(dataset: str, times: list[int], mode: Mode, reloads: bool) -> WriteHistory:
    edge = OutputEdge(NO_SHAPE, NO_JOB, dataset, (), frozenset(), False, False, drops=mode is Mode.DROP)
    timeline = Timeline(span(time, time) for time in times)
    return WriteHistory(edge, Status.COMPLETED, mode, (), timeline, timeline, reloads, observed=True)
