"""What settled requests rest on. It is kept for a *cohort* of them, so that its size does not depend on their number.

A request's *horizon* is the last tick at which anything happened to its data. From then on that is only in the
*lasting* datasets, such as one under a hold. The members of a cohort have the same lasting datasets. All else is the
union of what each rests on, which may say too much.

What the result needs beside runs and times is kept as digests. They are compared, and not the facts or policies that
led to them, so it does not matter whether a change came live or while the monitor was down.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import fields
from functools import cached_property

from msgspec import Struct
from msgspec.structs import asdict

from lineagewatch.common.graphs import reachable
from lineagewatch.events import marks
from lineagewatch.rules.erasure.explain.copies import Copies, is_unknown
from lineagewatch.rules.erasure.incremental.caches import CachedHistories
from lineagewatch.rules.erasure.recipients import recipients_of
from lineagewatch.rules.erasure.solver.intervals import NEVER, WORST, Holdings, Intervals
from lineagewatch.rules.erasure.solver.modes import DROPS, REPLACING, VIEWS, Mode, effect
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.sources import is_source
from lineagewatch.state.changes import digest
from lineagewatch.state.searches import NO_END
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick, time_of
from lineagewatch.state.wiring import OutputEdge

# What no verdict depends on, but for the other fields of a profile. A field that is not named here counts.
_IDLE_IN_PROFILE = ("emitted_tags", "asserted_tags", "classified_by", "once_classified", "settings")
_IDLE_IN_SETTINGS = ("tags", "owner", "purposes")


def last_move(held: Intervals) -> Tick:
    return held[-2] if held[-1] == FOREVER else held[-1]


class Footing(Struct, array_like=True, gc=False):
    """How a cohort rests on one dataset."""

    meaning: bytes = b""
    moved: Tick = NEVER  # when a member's data last came or went
    lapsed: Tick = NEVER  # the last removal whose old versions are gone by other evidence than a search
    left: int | None = None  # see `Copies.left`


class Cohort(Struct):
    number: int
    lasting: frozenset[str]
    named: tuple[str, ...] | None  # what its members erased, unless it takes any
    horizon: Tick = BEGINNING  # each of these three is the latest of its members
    opening: Tick = BEGINNING
    sought_until: Tick = BEGINNING
    footprint: dict[str, Footing] = {}  # each dataset that had the data, or on which a result rests otherwise
    roots: set[str] = set()  # those that the evidence names, and that may have reloaded them
    reloads: set[tuple[str, str]] = set()  # a source that was not erased, and what it would refill
    matched: set[str] = set()  # where a search found somebody
    exempt: set[str] = set()
    #: By source that was not erased, since a search found nobody there: what had been made from it by the horizon.
    empty: dict[str, set[str]] = {}
    # Digests, as `Grounds` has them. Those by dataset are left out where they are empty.
    surroundings: dict[str, bytes] = {}
    inspected: dict[str, bytes] = {}
    older_views: dict[str, bytes] = {}
    estate: bytes = b""

    def take_in(self, propagation: Propagation, copies: Copies, named: set[str], others: Iterable[str]) -> bool:
        """Add what one more request rests on, given what its evidence names. Tell whether anything was new."""
        request, scope, searched = propagation.request, propagation.scope, copies.searched
        roots = named.union(propagation.starts, propagation.reloads_rest_on, copies.counted)
        found = set(scope.search.found) if scope.search else set()
        names = roots.union(found, others, scope.probes, _names_in(copies), _names_in(searched) if searched else ())
        names.update(scope.search.unread(request.opened_at, NO_END) if scope.search else ())
        reloads = {(source, name) for name, one in propagation.erased.items() for source in one.reload_sources}
        is_new = request.opening > self.opening or not names <= self.footprint.keys()
        self.opening = max(self.opening, request.opening)
        self.footprint.update((name, Footing()) for name in names - self.footprint.keys())
        for known, more in (
            (self.roots, roots),
            (self.matched, found),
            (self.exempt, set(copies.exempt())),
        ):
            is_new |= not more <= known
            known |= more
        is_new |= not (reloads <= self.reloads and copies.empty_sources.keys() <= self.empty.keys())
        self.empty.update((name, set()) for name in copies.empty_sources.keys() - self.empty.keys())
        self.reloads |= reloads
        for name, held in propagation.holds[WORST].items():
            is_claimed = name in copies.lapses and copies.lapses[name].shown_by != "search"
            is_new |= self._note(name, last_move(held), held[-1] if is_claimed else NEVER, copies.left.get(name))
        return is_new

    def take_in_past(self, holds: Holdings) -> None:
        """Add where a request's data had been before its opening, and no longer was."""
        for name, held in holds.earlier.items():
            if held and held[0] < holds.since:
                self._note(name, min(held[-1], holds.since))

    def _note(self, name: str, moved: Tick, lapsed: Tick = NEVER, left: int | None = None) -> bool:
        footing = self.footprint.get(name) or self.footprint.setdefault(name, Footing())
        if moved <= footing.moved and lapsed <= footing.lapsed and (left or 0) <= (footing.left or 0):
            return False
        footing.moved, footing.lapsed = max(footing.moved, moved), max(footing.lapsed, lapsed)
        footing.left = max(footing.left or 0, left or 0) or None
        return True

    def held(self, name: str, since: Tick = BEGINNING) -> bool:
        """Tell whether a member's data was in the dataset, and came or went at that tick or later."""
        return name in self.footprint and self.footprint[name].moved >= since

    def is_near(self, name: str, inputs: Iterable[str]) -> bool:
        return name in self.footprint or not self.footprint.keys().isdisjoint(inputs)


def _names_in(verdicts: object) -> Iterator[str]:
    """Yield the names in each list and table of verdicts, also in those that later releases add."""
    for field in fields(verdicts):  # type: ignore[arg-type]
        if isinstance(names := getattr(verdicts, field.name), dict | list):
            yield from (name for name in names if isinstance(name, str))


class Grounds:
    """Works out the digests, for the facts and the policy as they are when it is made."""

    def __init__(self, histories: CachedHistories) -> None:
        self._histories, self._graph, self._profiles = histories, histories.graph, histories.profiles
        self._meanings: dict[str, bytes] = {}

    def renew(self, cohort: Cohort) -> None:
        """Bring the digests of a cohort up to date with what it has taken in."""
        graph, backups = self._graph, self._histories.backups
        cohort.empty = {source: self.made_from(cohort, source) for source in cohort.empty}
        cohort.footprint.update(
            (name, Footing()) for name in set().union(*cohort.empty.values()) - cohort.footprint.keys()
        )
        new = {name for name, footing in cohort.footprint.items() if not footing.meaning}
        for name in new:
            cohort.footprint[name].meaning = self.meaning(name)
        cohort.roots.update(filter(backups.period, new))
        views = ((name, self.older_views(name)) for name in new.union(*map(graph.successors, new)))
        cohort.older_views.update((name, found) for name, found in views if found)
        cohort.surroundings = {name: self.surroundings(cohort, name) for name in cohort.roots}
        logs = ((name, self.inspected(cohort, name)) for name in set(map(graph.resolve, graph.store.inspections)))
        cohort.inspected = {name: found for name, found in logs if found}
        cohort.estate = self.estate(cohort)

    def meaning(self, name: str) -> bytes:
        """Digest what the dataset is: its names and places, its profile, and the readers that imports declare."""
        if (known := self._meanings.get(name)) is None:
            aliases, profile, policy = self._graph.aliases, self._profiles[name], self._histories.policy
            names, hops = aliases.names(name), self._histories.silent_flows.hops.get(name, ())
            places = (aliases.twins(name), aliases.shared_locations(name), aliases.tables_at(name))
            readers = [job.name for job in policy.declared.readers(names)]
            known = self._meanings[name] = digest(
                (
                    (aliases.resolve(name), names, places, self._graph.is_filled(name)),
                    ([aliases.former_locations(one) for one in names], self._moved_away.get(name)),
                    [value for key, value in asdict(profile).items() if key not in _IDLE_IN_PROFILE],
                    [value for key, value in vars(profile.settings).items() if key not in _IDLE_IN_SETTINGS],
                    [(hop.target, hop.keeping, bool(hop.file)) for hop in hops],
                    [(job, told) for job in readers if (told := recipients_of(policy.job(job), policy.policy))],
                )
            )
        return known

    @cached_property
    def _moved_away(self) -> dict[str, list[tuple[str, Tick]]]:
        """Return by location the tables that once lay there, and until when."""
        aliases, found = self._graph.aliases, dict[str, list[tuple[str, Tick]]]()
        for table in sorted(aliases.moving):
            for location, until in aliases.former_locations(table):
                found.setdefault(aliases.resolve(location), []).append((table, until))
        return found

    def surroundings(self, cohort: Cohort, name: str) -> bytes:
        """Digest what lies around a root: whether it is a source, what it contained, and what can have refilled it."""
        histories, graph, writes = self._histories, self._graph, self._histories.into(name)
        seen = ((file, graph.first_seen(file)) for file in graph.files_in(name))
        feeders = {one for write in writes if write.timeline.starts[0] < cohort.opening for one in write.edge.inputs}
        upstream = graph.upstream(name) if histories.backups.period(name) else ()
        return digest(
            (
                (is_source(name, graph, histories.policy), is_unknown(histories, name), bool(graph.successors(name))),
                sorted(self._profiles[name].tag_values("subject_type")),
                sorted((file, first.time) for file, first in seen if first and first.time <= time_of(cohort.horizon)),
                sorted(graph.read_paths_around(name)) if name in cohort.matched else [],
                # One that is read before and after an opening can refill it.
                sorted(
                    (one, min(writes.read_between(one)[1], cohort.opening)) for one in feeders if self._may_reload(one)
                ),
                (bool(upstream), sorted(cohort.exempt.intersection(upstream))),
            )
        )

    def _may_reload(self, feeder: str) -> bool:
        return not (self._profiles[feeder].settings.ignore or self._profiles[feeder].not_personal)

    def inspected(self, cohort: Cohort, name: str) -> bytes:
        """Digest the writes as inspections show them: those up to the horizon, and later ones that could move data."""
        found = []
        is_near = self._graph.was_inspected(name) and cohort.is_near(name, self._graph.predecessors(name))
        for one in self._histories.into(name) if is_near else ():
            runs, moves = one.timeline, self.may_move_data(cohort, one.edge, one.mode, one.completed, one.reloads)
            if count := len(runs) if moves else bisect_right(runs.starts, cohort.horizon):
                kind = (one.edge.shape, one.status, one.mode, one.as_of, one.reloads, one.observed)
                found.append(digest((kind, [ticks[: 8 * count] for ticks in runs.packed()[:2]])))
        return digest(sorted(found)) if found else b""

    def has_views(self, name: str) -> bool:
        return any(self._histories.mode(edge) in VIEWS for edge in self._graph.feeds_into(name))

    def older_views(self, name: str) -> bytes:
        """Digest what the dataset is taken to have shown before its first definition, if it is a view."""
        views = self._histories.older_views(name) if self.has_views(name) else ()
        return digest(sorted((edge.shape, status, edge.inputs) for edge, status in views)) if views else b""

    def estate(self, cohort: Cohort) -> bytes:
        """Digest what bears on each request: the sources, the backups that may hold anybody, and the clusters."""
        backups = self._histories.backups
        unfed = sorted(name for name in backups.unfed() if backups.unfed().isdisjoint(backups.folders(name)))
        return digest(
            (self._histories.sources.around(cohort.roots, cohort.exempt), unfed, self._graph.aliases.clusters())
        )

    def made_from(self, cohort: Cohort, source: str) -> set[str]:
        below = reachable([source], self._histories.onward)
        return {name for name in below if self._graph.first_write(name) <= cohort.horizon}

    def may_move_data(self, cohort: Cohort, edge: OutputEdge, mode: Mode, completed: bool, reloads: bool) -> bool:
        """Tell whether such a write after the horizon may bring a member's data into its output, or take it out."""
        histories, name, lasting = self._histories, edge.dataset, cohort.lasting
        sources, is_restore = set(histories.passing(edge)), marks.RESTORED in edge.marks
        if name not in lasting:
            older = sources if is_restore else {limit.source for limit in edge.limits if limit.kind == "past"}
            looks_back = any(map(cohort.held, older)) or (reloads and cohort.held(name))
            refills = not cohort.reloads.isdisjoint((source, name) for source in edge.inputs)
            return mode not in DROPS and (looks_back or refills or not lasting.isdisjoint(sources))
        if not effect(mode, completed, WORST).replaces or (reloads and mode is Mode.REPLACE):
            return False
        if is_restore or (mode in VIEWS and histories.shows_itself(edge)):
            return True
        sources -= {limit.source for limit in edge.limits if limit.kind == "until"}
        return lasting.isdisjoint(sources - {name} if self.has_views(name) else sources)

    def lasts_for_good(self, cohort: Cohort, horizon: Tick) -> bool:
        """Tell whether the lasting datasets keep the data of their own accord, and not because a run goes on."""
        return not any(
            self._profiles[name].settings.expires is not None
            or any(
                one.timeline.reach[-1] > horizon and self.may_move_data(cohort, one.edge, one.mode, True, one.reloads)
                for one in self._histories.into(name).of(REPLACING[WORST], horizon)
            )
            for name in cohort.lasting
        )
