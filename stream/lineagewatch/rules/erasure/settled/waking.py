"""Tells which settled requests a batch of facts, or a policy, can touch.

Invariant: a request that no fact names can change in three ways only. Something is dated at its horizon or before. Or
a later run moves its data: out of a lasting dataset, from an older state, or by a reload. Or a digest of its cohort
no longer holds.

A batch may be reviewed long after it was applied, by a monitor that has caught up since. So nothing here depends on
what the graph was at the time.
"""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import NamedTuple

from lineagewatch.common.graphs import reachable
from lineagewatch.events import marks
from lineagewatch.events.facts import AlertCommand, Gap, PolicyChange, Respelling, SignOff, SignOffReview
from lineagewatch.rules.base import Update
from lineagewatch.rules.erasure.holes import Concern
from lineagewatch.rules.erasure.incremental.caches import CachedHistories
from lineagewatch.rules.erasure.recipients import recipients_of
from lineagewatch.rules.erasure.settled.cohorts import Cohort, Grounds
from lineagewatch.rules.erasure.solver.read_times import may_enclose, may_have_read_earlier
from lineagewatch.rules.erasure.solver.writes import CLOCK_SLACK, LONGEST_UNREPORTED_RUN
from lineagewatch.state.changes import Changes
from lineagewatch.state.folders import folders_above
from lineagewatch.state.records import RunRecord, Status
from lineagewatch.state.searches import lies_in
from lineagewatch.state.store import Word
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick, first_tick, later_by, span, time_of

# Each of these is followed here, or shows in a digest, or has no bearing on a request. Any other wakes all.
_KNOWN_CHANGES = {
    *("attempts", "runs", "notices", "inspections", "purges", "probes", "searches", "versions"),
    *("mentioned", "described", "datasets", "linked", "relineaged", "lineage_repeated", "blobs", "timed", "samplings"),
    *("rejections", "retried", "jobs", "reowned_jobs", "holds_removed_text"),
}
_KNOWN_NOTICES = Word | Gap | AlertCommand | PolicyChange | SignOff | SignOffReview | Respelling


class _Watch(NamedTuple):
    """What each further run of a shape calls for. Mostly that is nothing."""

    inspected: tuple[str, ...] = ()
    views: tuple[str, ...] = ()
    versioned: tuple[str, ...] = ()  # the datasets of which it may read an old version, or change which those are
    read_earlier: bool = False


_NO_WATCH = _Watch()


class Waking:
    """Collects, for each cohort, the tick from which on its members may be wrong."""

    def __init__(self, histories: CachedHistories, cohorts: dict[int, Cohort]) -> None:
        self._histories, self._graph, self._cohorts = histories, histories.graph, cohorts.values()
        self._unknown = [field.name for field in fields(Changes) if field.name not in _KNOWN_CHANGES]
        #: By cohort.
        self.since: dict[int, Tick] = {}
        self._watches: dict[tuple[int, bool], _Watch] = {}  # by shape, and whether the run completed
        self.start_anew()

    def start_anew(self) -> None:
        """Take in that the cohorts have changed, and that their digests hold."""
        self._watches.clear()
        self._grounds = Grounds(self._histories)
        self._sources, self._hops = self._histories.sources.revision, self._histories.silent_flows.hops
        self._clusters = len(self._graph.aliases.clusters())
        horizon = max((cohort.horizon for cohort in self._cohorts), default=BEGINNING)
        #: A run that starts after this time changes nothing up to any horizon, not even when another may have read.
        self._recent = time_of(horizon) + LONGEST_UNREPORTED_RUN

    def wake(self, cohort: Cohort, since: Tick = BEGINNING) -> None:
        if since <= max(cohort.horizon, cohort.sought_until):
            self.since[cohort.number] = min(since, self.since.get(cohort.number, FOREVER))

    def wake_all(self, since: Tick = BEGINNING) -> None:
        for cohort in self._cohorts:
            self.wake(cohort, since)

    def _wake_near(self, names: set[str], since: Tick) -> None:
        """Wake those that rest on one of these datasets at that tick or later. A backup may hold anybody."""
        for cohort in (one for one in self._cohorts if since <= one.horizon):
            if not cohort.footprint.keys().isdisjoint(names) or any(map(self._histories.backups.period, names)):
                self.wake(cohort, since)

    def compare_all(self) -> None:
        """Hold all digests against the graph and the policy, but for those that only an inspection changes."""
        for cohort in self._cohorts:
            self._compare(cohort, set(cohort.footprint), True)
        near = {name for cohort in self._cohorts for name in cohort.footprint}
        self._compare_views(near.union(*map(self._graph.successors, near)))

    def compare(self, update: Update) -> None:
        """Hold against the graph the digests that a batch may have changed. Call it before `review`."""
        graph, histories, rewiring = self._graph, self._histories, update.rewiring
        self._grounds = Grounds(histories)
        edges = rewiring.added | rewiring.removed
        names = update.restated.union(rewiring.renamed, rewiring.rewired, *edges)
        is_new_view = any(self._grounds.has_views(edge.dataset) for edge in rewiring.new_feeds)
        if update.reclassified or rewiring.renamed or rewiring.relinked or update.changes.inspections or is_new_view:
            self._watches.clear()
        names.update(*map(graph.successors, update.reclassified))
        self._compare_views(names | rewiring.implied)
        paths = [path for name in names for path in graph.aliases.names(name)]
        names.update(graph.resolve(folder) for path in paths for folder in folders_above(path))
        clusters = (
            len(graph.aliases.clusters()) if update.changes.datasets or update.changes.notices else self._clusters
        )
        is_global = histories.sources.revision != self._sources or clusters != self._clusters
        is_global |= histories.policy.has_backups and any(map(histories.backups.period, names))
        has_other_hops = self._hops is not histories.silent_flows.hops and self._hops != histories.silent_flows.hops
        self._sources, self._hops, self._clusters = histories.sources.revision, histories.silent_flows.hops, clusters
        for cohort in self._cohorts if names or rewiring.implied or is_global or has_other_hops else ():
            in_folders = (name for name in cohort.matched for source, _ in edges if lies_in(name, source))
            own = names.union(in_folders, cohort.roots & rewiring.implied)
            self._compare(cohort, set(cohort.footprint) if has_other_hops or rewiring.renamed else own, is_global)
        if any(cohort.empty for cohort in self._cohorts):
            self._compare_below(rewiring.added, update.reclassified)

    def _compare(self, cohort: Cohort, names: set[str], with_estate: bool) -> None:
        grounds, footprint = self._grounds, cohort.footprint
        if (
            any(footprint[name].meaning != grounds.meaning(name) for name in footprint.keys() & names)
            or any(cohort.surroundings[name] != grounds.surroundings(cohort, name) for name in cohort.roots & names)
            or (with_estate and cohort.estate != grounds.estate(cohort))
        ):
            self.wake(cohort)
        elif with_estate:
            self._compare_made(cohort, cohort.empty)

    def _compare_below(self, edges: Iterable[tuple[str, str]], changed: set[str]) -> None:
        """Look again below the empty sources that lead to these datasets, or by these new edges to an old one."""
        graph = self._graph
        above = changed | reachable(changed, graph.predecessors)
        for cohort in self._cohorts:
            self._compare_made(cohort, cohort.empty.keys() & above)
        for source, target in edges:
            above = {source} | reachable([source], graph.predecessors)
            for cohort in self._cohorts:
                unknown = [one for one in cohort.empty.keys() & above if target not in cohort.empty[one]]
                if unknown and graph.first_write(target) > cohort.horizon:
                    unknown = [one for one in unknown if not graph.successors(target) <= cohort.empty[one]]
                self._compare_made(cohort, unknown)

    def _compare_made(self, cohort: Cohort, sources: Iterable[str]) -> None:
        if any(not self._grounds.made_from(cohort, source) <= cohort.empty[source] for source in sources):
            self.wake(cohort)

    def _compare_views(self, names: Iterable[str]) -> None:
        for name in names:
            inputs = self._graph.predecessors(name)
            if near := [cohort for cohort in self._cohorts if cohort.is_near(name, inputs)]:
                found = self._grounds.older_views(name)
                for cohort in (one for one in near if one.older_views.get(name, b"") != found):
                    self.wake(cohort)

    def new_hole(self, hole: Concern) -> None:
        names = hole.inputs + hole.outputs
        for cohort in self._cohorts:
            if hole.is_everybodys or not cohort.lasting.isdisjoint(names):
                self.wake(cohort)
            elif any(cohort.held(name, hole.since) for name in names):
                self.wake(cohort, hole.since)

    def review(self, changes: Changes) -> None:
        """Follow what a batch says of runs and observations."""
        if any(getattr(changes, name) for name in self._unknown):
            self.wake_all()
        if not all(isinstance(notice, _KNOWN_NOTICES) for notice in changes.notices):
            self.wake_all()
        if changes.searches:
            self.wake_all(max(first_tick(min(news.since for news in changes.searches)), BEGINNING))
            self._wake_near({self._graph.resolve(news.link) for news in changes.searches if news.link}, BEGINNING)
        for emitted, versions in changes.versions.items():
            self._wake_near({name := self._graph.resolve(emitted)}, first_tick(since := min(versions.values())))
            self._follow_versions(name, since)
        for emitted, purge in changes.purges:
            self._wake_near({self._graph.resolve(emitted)}, first_tick(purge.time))
        inspected = {self._graph.resolve(one.dataset) for one in changes.inspections} | self._follow_runs(changes)
        self._follow_lapses(changes)
        for name in inspected:
            for cohort in self._cohorts:
                if cohort.inspected.get(name, b"") != self._grounds.inspected(cohort, name):
                    self.wake(cohort)

    def _follow_lapses(self, changes: Changes) -> None:
        """Wake those whose old versions or backups an inspection shows to have gone earlier, or to be still there."""
        for emitted, time, state, _ in changes.inspections:
            self._wake_near({name := self._graph.resolve(emitted)}, first_tick(time))
            if state.oldest_file is not None and self._histories.backups.period(name):
                self._wake_near({name}, first_tick(state.oldest_file - CLOCK_SLACK))
            for cohort in self._cohorts if state.oldest_retained is not None else ():
                since = first_tick(state.oldest_retained or 0)
                if name in cohort.footprint and cohort.footprint[name].lapsed >= since:
                    self.wake(cohort, since)

    def _follow_versions(self, name: str, read_since: int) -> None:
        if holding := [cohort for cohort in self._cohorts if cohort.held(name)]:
            oldest = self._histories.oldest_version_read(name, read_since)
            for cohort in (one for one in holding if one.held(name, oldest)):
                self.wake(cohort, oldest)

    def _follow_runs(self, changes: Changes) -> set[str]:
        """Follow the runs, and return the inspected datasets whose commits they may claim."""
        graph, watches, recent = self._graph, self._watches, self._recent
        late: dict[tuple[str, int], Tick] = {}  # by job and shape
        watched: dict[_Watch, Tick] = {}
        for before, after in changes.attempts:
            for run in (before, after):
                if run is None:
                    continue
                key = run.shape, run.completed_at is not None and not run.failed
                if (watch := watches.get(key)) is None:
                    watch = watches[key] = self._first_look(*key)
                if watch is _NO_WATCH and run.start > recent and not run.declared:
                    continue
                since = self._earliest(run, before, after, watch)
                if time_of(since) <= recent:
                    late[run.job, run.shape] = min(since, late.get((run.job, run.shape), FOREVER))
                watched[watch] = min(since, watched.get(watch, FOREVER))
            if before and before.parents and self._bounded_others(before, after):
                late[before.job, before.shape] = BEGINNING
        for (job, shape), since in late.items():
            self._follow_late(job, shape, since)
            for completed in (False, True):  # Only a recent run shows what all later ones of its shape will do.
                watches.pop((shape, completed), None)
        inspected: set[str] = set()
        for watch, since in watched.items():
            self._compare_views(watch.views)
            for name in watch.versioned:
                self._follow_versions(name, time_of(since))
            began = time_of(since) - CLOCK_SLACK
            inspected.update(name for name in watch.inspected if began <= (graph.last_inspected(name) or 0))
        return inspected

    def _first_look(self, shape: int, completed: bool) -> _Watch:
        """Wake those whose data a run of the shape may move at any time, and return what else to watch."""
        histories, graph, grounds = self._histories, self._graph, self._grounds
        wiring, stored = graph.wiring(shape), graph.store.shapes[shape]
        outputs, modes = {edge.dataset for edge in wiring.edges}, map(histories.mode, wiring.edges)
        writes = [
            (edge, mode, completed, histories.reloads(edge, mode))
            for edge, mode in zip(wiring.edges, modes, strict=True)
        ]
        discloses = recipients_of(histories.policy.job(stored.job), histories.policy.policy)
        passing = {name for name in wiring.involved if discloses and not histories.profiles[name].gets_verdicts}
        for cohort in self._cohorts:
            near = (write for write in writes if cohort.is_near(write[0].dataset, write[0].inputs + write[0].via))
            if not cohort.lasting.isdisjoint(passing) or any(grounds.may_move_data(cohort, *write) for write in near):
                self.wake(cohort)
            self._compare(cohort, cohort.roots & outputs, False)
        read = (source for edge in wiring.edges if edge.reads_versions for source in edge.inputs)
        made_anew = (edge.dataset for edge in wiring.edges if edge.drops or marks.CREATES_ONCE in edge.marks)
        watch = _Watch(
            inspected=tuple(filter(graph.was_inspected, outputs)),
            views=tuple(filter(grounds.has_views, outputs)),
            versioned=(*read, *made_anew),
            read_earlier=may_have_read_earlier(stored),
        )
        return watch if any(watch) else _NO_WATCH

    def _earliest(self, run: RunRecord, before: RunRecord | None, after: RunRecord | None, watch: _Watch) -> Tick:
        """Return a tick before which the change of this run alters none of its own reads and writes."""
        start, end = span(run.start, run.end, run.status)
        if before and after and self._graph.store.shapes[run.shape].streaming:
            goes_on = (before.shape, before.start, before.status) == (after.shape, after.start, after.status)
            start = first_tick(min(before.end, after.end)) if goes_on else start
        if watch.read_earlier and run.job and run.status is not Status.DECLARED:
            bound = self._histories.earliest_reads.bound(run, (start, end)) if run.parents else None
            start = min(later_by(start, -LONGEST_UNREPORTED_RUN), bound or FOREVER)
        return max(Tick(start - 1), BEGINNING)

    def _bounded_others(self, before: RunRecord, after: RunRecord | None) -> bool:
        """Tell whether the run lay around a sibling without a START, which may now have read from any time on."""
        graph, shapes = self._graph, self._graph.store.shapes
        outer = shapes[before.shape]
        is_alike = after and (after.shape == before.shape or may_enclose(shapes[after.shape], outer))
        if after and is_alike and after.parents == before.parents and after.end >= before.end:
            return False
        inner = (
            shapes[edge.shape] for own in graph.wiring(before.shape).edges[:1] for edge in graph.feeds_into(own.dataset)
        )
        return any(may_have_read_earlier(shape) and may_enclose(outer, shape) for shape in inner)

    def _follow_late(self, job: str, shape: int, since: Tick) -> None:
        """Wake for a run near a horizon. It can also end its job's stream, bound other runs' reads, or close a swap."""
        graph, shapes = self._graph, self._graph.store.shapes
        wiring = graph.wiring(shape)
        names = wiring.involved.union(*(edge.via for edge in wiring.edges))
        self._wake_near(names, since)
        if since > BEGINNING:
            self._wake_near(self._histories.instantly_above(names, Tick(since + 1)), since)
        for other in self._shapes_bounded_by(job):
            if shapes[other].streaming:
                self._wake_near(graph.wiring(other).involved, since)
            elif may_have_read_earlier(shapes[other]):
                self._wake_near(graph.wiring(other).involved, max(later_by(since, -LONGEST_UNREPORTED_RUN), BEGINNING))
        if any(cohort.empty and since <= cohort.horizon for cohort in self._cohorts):
            self._compare_below((), names)

    def _shapes_bounded_by(self, job: str) -> Iterator[int]:
        children = (name for name, record in self._graph.store.jobs.items() if job in record.parents)
        return (shape for name in (job, *children) for shape in self._graph.shapes_of(name))
