"""Goes from when each dataset holds the data to its state now."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple, cast

from lineagewatch.common.graphs import reachable
from lineagewatch.events import marks
from lineagewatch.policy.model import Policy
from lineagewatch.rules.declared import DeclaredHop
from lineagewatch.rules.erasure.counts import Count
from lineagewatch.rules.erasure.declarations import Ruling
from lineagewatch.rules.erasure.explain.backups import BackupCopy, LiveCopies, Restore, backups_of, restores_of
from lineagewatch.rules.erasure.explain.searched import Searched, Weighing, unsearched
from lineagewatch.rules.erasure.holes import HoleAt
from lineagewatch.rules.erasure.model import OPEN_STATES, Assurance
from lineagewatch.rules.erasure.recipients import UNSENT, Notice
from lineagewatch.rules.erasure.requests import Outcome, Request
from lineagewatch.rules.erasure.searches import Look
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import BEST, NEVER, WORST, union
from lineagewatch.rules.erasure.solver.modes import ALL_KINDS, VIEW_KINDS, Mode, completed_in
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.profiles import Profile
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick, last_tick, time_of

# In place of a state: the dataset passes the data on, and gets no verdict.
TEMPORARY = "temporary"


class DeclaredCopy(NamedTuple):
    """A copy that only an imported file declares. Nothing shows when it was filled, so it is never clear by itself."""

    source: str
    hop: DeclaredHop
    counted: Count | None  # It found nobody, once no input could fill the copy again.

    @property
    def state(self) -> str | None:
        """Return its state, or None if it stores nothing and so gets no verdict."""
        if self.hop.keeping == "passes":
            return None
        if self.counted:
            return "cleared"
        return "unverified" if self.hop.keeping == "stores" else "exempt"


def declared_copies(
    propagation: Propagation, histories: Histories, holders: dict[str, str], kept: Collection[str]
) -> dict[str, DeclaredCopy]:
    """Return where declared flows lead from the request's data, each copy after its source.

    A copy that the request itself erased is left out: the solver follows the data from there.
    """
    if not (hops := histories.silent_flows.hops):
        return {}
    request, worst = propagation.request, propagation.holds[WORST]

    def left(source: str) -> Tick:
        """Return when the data left. Where it may stay, no count could wait for that."""
        stays = (went := worst[source][-1]) == FOREVER and (source in kept or holders.get(source) not in OPEN_STATES)
        return request.opening if stays else max(went, request.opening)

    queue = deque((source, hop, left(source)) for source in hops if worst[source] for hop in hops[source] if hop.file)
    found: dict[str, DeclaredCopy] = {}
    filled_until = dict.fromkeys(request.starts, FOREVER)
    while queue:
        source, hop, until = queue.popleft()
        if until > filled_until.get(hop.target, NEVER):
            filled_until[hop.target] = until
            found.setdefault(hop.target, DeclaredCopy(source, hop, None))
            queue.extend((hop.target, onward, until) for onward in hops.get(hop.target, ()))
    return {
        name: copy._replace(counted=_found_nobody(propagation, name, filled_until[name]))
        for name, copy in found.items()
    }


def _found_nobody(propagation: Propagation, name: str, since: Tick) -> Count | None:
    """Return the first count, or else the first sweep, that cleared the dataset and ended at that tick or later."""
    if count := next((one for one in propagation.scope.clearing(name, since) if one.ticks[1] >= since), None):
        return count
    look = propagation.scope.emptied(name, since) if since < FOREVER else None
    return Count(look.start, look.end, name, 0) if look else None


class Lapse(NamedTuple):
    """The moment at which no old version has the rows any more, and what says so."""

    time: int
    shown_by: Literal["inspection", "search", "drop", "purge", "history"]


def lapse_of(histories: Histories, dataset: str, removed: Tick) -> Lapse | None:
    """Return the first lapse after the removal that no inspection has proved wrong. It may lie in the future."""
    log, removed_at = histories.table_log(dataset), time_of(removed)
    retaining = log.last_retaining(removed_at)
    since = removed_at if retaining is None else retaining + 1
    lapses = [Lapse(time, "inspection") for time in _first_from(log.as_table, since)]
    purges = (log.purges[place] for place in range(bisect_left(log.purges, (since,)), len(log.purges)))
    lapses += islice((Lapse(purge.time, "purge") for purge in purges if purge.before >= removed_at), 1)
    lapses += (lapse for lapse in _claimed(histories, dataset, removed) if lapse.time >= since)
    if log.as_folder and histories.profiles[dataset].old_versions == "unknown_format":
        # A write after the inspection may have made the plain folder a table.
        earliest = _last_written(histories, dataset, removed) if retaining is None else since
        lapses += (Lapse(max(time, removed_at), "inspection") for time in _first_from(log.as_folder, earliest))
    lapse = min(lapses, default=None)
    histories.note_lapse(dataset, removed, lapse.time if lapse else None)
    return lapse


def _first_from(times: Sequence[int], since: int) -> Sequence[int]:
    place = bisect_left(times, since)
    return times[place : place + 1]


def _claimed(histories: Histories, dataset: str, removed: Tick) -> Iterator[Lapse]:
    profile = histories.profiles[dataset]
    if profile.history is not None:
        yield Lapse(time_of(removed) + profile.history, "history")
    modes = (Mode.DROP, Mode.REPLACE) if profile.old_versions == "topic" else (Mode.DROP,)
    for history in histories.into(dataset).of(completed_in(*modes), removed):
        found = history.edge.marks
        end, _ = history.timeline.first_to_end(bisect_left(history.timeline.reach, removed), removed)
        if marks.RENAMED_AWAY in found and history.mode is Mode.DROP:
            # Old versions go with the name, and only rows of the current one are followed there.
            deletes = end == removed
        elif history.mode is Mode.DROP:
            deletes = not profile.keeps_dropped
        else:
            deletes = marks.TRUNCATE in found
        if deletes and end < FOREVER:
            yield Lapse(time_of(end), "inspection" if history.observed else "drop")


def _last_written(histories: Histories, dataset: str, removed: Tick) -> int:
    """Return when the dataset was last written before the removal, other than by an erasure."""
    written = BEGINNING
    for history in histories.into(dataset).of(ALL_KINDS, until=removed):
        if not histories.erases(history.edge) and (runs := bisect_right(history.recorded.starts, removed)):
            written = max(written, history.recorded.reach[runs - 1])
    return time_of(min(written, removed))


class Ending(NamedTuple):
    """How a request came to have nothing left to do."""

    at: int
    assurance: Assurance | None  # None for an answer
    outcome: Outcome
    decided_at: int | None = None  # when the last of the copies that remain was kept for it, or its access answered
    notified_at: int | None = None  # when the last recipient was told
    backups_until: int | None = None  # when the last backup with the erased data expires

    def watched_until(self, policy: Policy) -> int:
        """Return until when searches look for the person. Until its last backup expires, a restore can undo it."""
        return max(self.at, self.backups_until or 0) + policy.erasure.watch_for


@dataclass(slots=True)
class Copies:
    """Where one request's data is now."""

    holders: dict[str, str] = field(default_factory=dict)  # the state of each whose current version holds it, or may
    lingering: dict[str, str] = field(default_factory=dict)  # the state of each that has it in old versions only
    unknown: list[str] = field(default_factory=list)  # erased, and named by nothing else
    missed: dict[str, str] = field(default_factory=dict)  # the state of each required source that was not erased
    counted: dict[str, Count] = field(default_factory=dict)  # sources that a count cleared, and held rows that it found
    holes: dict[str, HoleAt] = field(default_factory=dict)  # in doubt only because events are missing
    left: dict[str, int] = field(default_factory=dict)  # when the data left each, if that was after the opening
    declared: dict[str, DeclaredCopy] = field(default_factory=dict)  # reached only by way of a declared flow
    awaits_erasure: bool = False  # the request was only received
    lapses: dict[str, Lapse] = field(default_factory=dict)  # of old versions, past or future
    clears_at: dict[str, int] = field(default_factory=dict)  # for those that only wait
    searched: Searched | None = None  # None while nobody searches, and the policy does not ask for it
    empty_sources: dict[str, Tick] = field(default_factory=dict)  # not erased: when a search found nobody there
    next_change: int | None = None  # when time alone will next change any of this
    awaits_answer: bool = False  # the person asked for access
    answered_at: int | None = None
    awaits_search: bool = False  # no data is said to be held, and the policy wants a search to support that
    decision: Ruling | None = None  # the answer, or the finding of no data, that stands
    unsearched: list[str] | None = None  # what no search supports of that finding. None if that is all of it.
    retained: dict[str, Ruling | None] = field(default_factory=dict)  # by a `keep`, or the policy's hold
    backups: dict[str, BackupCopy] = field(default_factory=dict)  # They are in none of the above.
    restores: dict[str, Restore] = field(default_factory=dict)  # the holders that have the data from one of those
    notices: list[Notice] = field(default_factory=list)

    def open(self) -> dict[str, str]:
        """Return the stale and the unverified datasets, with their states."""
        return {name: state for name, state in self._states().items() if state in OPEN_STATES}

    def exempt(self) -> list[str]:
        states = {name: "exempt" for name, count in self.counted.items() if count.rows} | self._states()
        return sorted(name for name, state in states.items() if state == "exempt")

    def _states(self) -> dict[str, str]:
        states = {**self.lingering, **dict.fromkeys(self.unknown, "unverified"), **self.missed, **self.holders}
        states.update((name, copy.state) for name, copy in self.declared.items() if copy.state)
        states.update((name, backup.state) for name, backup in self.backups.items())
        states.update(dict.fromkeys(self.holes, "unverified"))
        if self.searched:
            states.update((name, doubt.state) for name, doubt in self.searched.doubts.items())
        return states

    def cleared(self, opened_at: int) -> dict[str, int]:
        """Return when the data left the current rows of each dataset that is cleared."""
        went = {name: opened_at for name, lapse in self.lapses.items() if lapse.time > opened_at} | self.left
        went.update((name, count.end) for name, count in self.counted.items() if not count.rows)
        went.update((name, copy.counted.end) for name, copy in self.declared.items() if copy.counted and copy.state)
        unclear = {*self.open(), *self.holders, *self.lingering, *self.missed}
        return {name: time for name, time in went.items() if name not in unclear}

    def ending(self, opened_at: int) -> Ending:
        """Say when and how a request with nothing left to do came to be so."""
        if (decision := self.decision) and decision.command.action == "answer":
            return Ending(decision.at, None, "answered")
        times = [opened_at, *self.left.values(), *(lapse.time for lapse in self.lapses.values())]
        times += (count.end for count in self.counted.values() if not count.rows)
        times += (copy.counted.end for copy in self.declared.values() if copy.counted and copy.state)
        times += self.searched.waited.values() if self.searched else ()
        if decision:
            return Ending(max(*times, decision.since or 0), "seen" if self.unsearched == [] else "reported", "no_data")
        is_seen = self.searched and self.searched.seen and not self.searched.unseen
        kept = (one.since for one in self.retained.values() if one)
        decided_at = max(filter(None, (*kept, self.answered_at)), default=None)
        outcome: Outcome = "erased_in_part" if self.retained else "erased"
        notified_at = max(filter(None, (notice.settled_at for notice in self.notices)), default=None)
        times += (one.gone_at or 0 for one in self.backups.values() if one.reason == "backup_rotated_late")
        expiries = (one.gone_at or one.until for one in self.backups.values())
        at, assurance = max(*times, decided_at or 0, notified_at or 0), "seen" if is_seen else "reported"
        return Ending(
            at, cast(Assurance, assurance), outcome, decided_at, notified_at, max(filter(None, expiries), default=None)
        )

    @property
    def awaits_notices(self) -> bool:
        return any(notice.state in UNSENT for notice in self.notices)

    def set_aside(self) -> "Copies":
        """Return what is left to do while the erasure is held or refused: at most, to answer the access."""
        return Copies(awaits_answer=self.awaits_answer)

    def incomplete(self) -> bool:
        awaits = self.awaits_erasure or self.awaits_answer or self.awaits_search or self.awaits_notices
        return awaits or bool(self.open())

    def waiting(self, deadline: int) -> frozenset[str]:
        """Return the datasets that will clear by themselves in time."""
        return frozenset(name for name, time in self.clears_at.items() if time <= deadline)


def copies_of(propagation: Propagation, histories: Histories, now: int) -> Copies:
    """Data that an event dated ahead of the clock puts in counts at once. Its removal waits for the clock."""
    tick, best, profiles = last_tick(now), propagation.holds[BEST], histories.profiles
    request, copies = propagation.request, _decided(propagation.request, histories, now)
    if request.kind == "access":
        return copies
    changes = [copies.next_change] if copies.next_change else []
    for name, held in propagation.holds[WORST].items():
        profile, went = profiles[name], held[-1]
        if profile.settings.backup and histories.backups.period(name):
            continue
        if went > tick:
            certain = best[name][-1] if name in best else BEGINNING
            copies.holders[name] = _state(propagation, name, profile, certain > tick)
            changes += [time_of(end) for end in (certain, went) if tick < end < FOREVER]
        if went == FOREVER or not profile.gets_verdicts:
            continue
        gone_at: int | None = time_of(went)
        if went >= propagation.request.opening:
            copies.left[name] = time_of(went)
        if profile.keeps_old_versions and not profile.passes_nothing_on:
            gone_at = _old_versions_gone(propagation, histories, name, copies)
            if went <= tick and (gone_at is None or gone_at > now):
                copies.lingering[name] = "exempt" if profile.settings.hold else "unverified"
        if gone_at is not None and gone_at > now:
            copies.clears_at[name] = gone_at
            changes.append(gone_at)
    for name in propagation.request.named:
        if name not in copies.holders and is_unknown(histories, name):
            copies.unknown.append(name)
            copies.lingering.pop(name, None)
            copies.clears_at.pop(name, None)
    kept = request.kept(now)
    if not copies.decision:
        _add_missed(copies, propagation, histories, kept)
    _add_declared(copies, propagation, histories, kept)
    declared_backups = [name for name in copies.declared if histories.backups.period(name)]
    for name in declared_backups:
        copies.declared[name] = copies.declared[name]._replace(hop=copies.declared[name].hop._replace(keeping="passes"))
    _exempt(copies, kept)
    for name, counts in propagation.scope.probes.items():
        if counts[-1].rows and counts[-1].expected and name not in copies.holders:
            copies.counted[name] = counts[-1]
    if holes := histories.holes.of(propagation.request, propagation.holds[WORST]):
        known = copies.open().keys() - copies.clears_at.keys()
        copies.holes = {name: hole for name, hole in holes.items() if name not in known}
        for name in copies.holes:
            copies.clears_at.pop(name, None)
    is_asked_for = histories.graph.store.searches or histories.policy.policy.erasure.require == "seen"
    # An emptied table is nobody's request, so there is nobody to search for.
    if is_asked_for and any(erasing.opened_by != "source_emptied" for erasing in request.erasings):
        cleared, waiting = copies.cleared(request.opened_at), set(copies.clears_at)
        copies.searched = Weighing(
            propagation, histories, cleared, copies.open(), set(copies.holders), waiting, kept, copies.awaits_erasure
        ).searched
        for name in copies.searched.doubts:
            copies.clears_at.pop(name, None)
        copies.searched.awaits_more |= copies.decision is not None
    if histories.policy.has_backups:
        changes += _add_backups(copies, propagation, histories, declared_backups, now)
    retained = (name for name in copies.exempt() if name in kept or profiles[name].settings.hold)
    copies.retained = {name: kept.get(name) for name in retained}
    if histories.recipients.are_owed(request):
        # Those who got only what stays, or what is not personal, have nothing to be told.
        staying = {*copies.exempt(), *copies.backups}
        holds = propagation.holds[WORST].whole()
        for name, copy in copies.declared.items():  # Nothing shows when it was filled.
            holds.setdefault(name, (BEGINNING, copy.counted.ticks[1] if copy.counted else FOREVER))
        erased = {name: held for name, held in holds.items() if name not in staying}
        copies.notices = histories.recipients.notices(request, erased)
    copies.next_change = min(changes, default=None)
    return copies


def _add_backups(
    copies: Copies, propagation: Propagation, histories: Histories, declared: list[str], now: int
) -> list[int]:
    """Add the backups, once the other copies are known. Return when time alone will change them."""
    request, profiles = propagation.request, histories.profiles
    held = {name for name in copies.exempt() if not profiles[name].passes_nothing_on}
    erased_at = (one.end for one in request.erasings if not all(map(histories.backups.period, one.datasets)))
    cleared_at = max(
        [request.opened_at, *erased_at, *copies.left.values(), *(one.time for one in copies.lapses.values())]
    )
    copies.backups = backups_of(propagation, histories, LiveCopies(copies.open(), held, cleared_at), declared, now)
    for name in copies.backups.keys() & request.kept(now):
        del copies.backups[name]
        copies.holders[name] = "exempt"
    copies.restores = restores_of(propagation, histories, copies.holders)
    if searched := copies.searched:
        due = [one for one in copies.backups.values() if one.until and one.until <= now]
        searched.awaits_more |= any(not one.checked_at for one in due)
        searched.unseen += (name for name, one in copies.backups.items() if one.state == "cleared" and not one.searched)
    return [
        time
        for one in copies.backups.values()
        for time in (one.until, one.gone_at, one.empty_at)
        if time and time > now
    ]


def _decided(request: Request, histories: Histories, now: int) -> Copies:
    """Start with what the request waits for, and what somebody has decided in place of an erasure."""
    copies, decision = Copies(next_change=request.next_end(now)), request.decision(now)
    if decision and decision.command.action in ("answer", "no-data"):
        copies.decision = decision
    if is_empty := bool(decision and decision.command.action == "no-data"):
        copies.unsearched = unsearched(request, histories)
        # The search for an access request sends no event, so none could ever support the finding.
        needs_search = histories.policy.policy.erasure.require == "seen" and request.kind == "erasure"
        copies.awaits_search = needs_search and copies.unsearched != []
    copies.answered_at = answer.at if (answer := request.answer(now)) else None
    copies.awaits_answer = request.awaits_answer(now)
    copies.awaits_erasure = request.kind == "erasure" and request.awaits_erasure and not is_empty
    if request.kind == "access":
        copies.searched = Searched(awaits_more=is_empty)
    return copies


def _exempt(copies: Copies, kept: Collection[str]) -> None:
    """Exempt the copies that are kept for this request. What is made from them is still followed."""
    for name in kept:
        for states in (copies.holders, copies.lingering, copies.missed):
            if states.get(name) in OPEN_STATES:
                states[name] = "exempt"
                copies.clears_at.pop(name, None)
        if (copy := copies.declared.get(name)) and copy.state in OPEN_STATES:
            copies.declared[name] = copy._replace(hop=copy.hop._replace(keeping="legal_hold"))


def _to_cover(propagation: Propagation, histories: Histories, kept: Collection[str]) -> list[str]:
    """Return the sources that were not erased. Nothing is followed from one that is kept, so its copies count too."""
    names = histories.sources.missed(propagation.request)
    staying, seen = [name for name in names if name in kept], {*names, *propagation.request.starts} if kept else set()
    while staying:
        for name in histories.sources.nearest_copies(staying.pop()):
            if name not in seen and not propagation.holds[WORST][name]:
                seen.add(name)
                names.append(name)
                if name in kept or histories.profiles[name].settings.hold:
                    staying.append(name)
    return names


def _add_missed(copies: Copies, propagation: Propagation, histories: Histories, kept: Collection[str]) -> None:
    for name in _to_cover(propagation, histories, kept):
        profile = histories.profiles[name]
        if copies.holders.get(name) in OPEN_STATES:
            copies.clears_at.pop(name, None)
            continue
        # A count says nothing of the copies that were made while the person was there, or of old versions.
        counts = propagation.scope.removals(name, WORST)
        if counts and not (histories.graph.successors(name) or profile.keeps_old_versions or profile.settings.hold):
            copies.counted[name] = next(count for count in counts if isinstance(count, Count))
            continue
        if look := _searched_with_copies(copies, propagation, histories, name):
            copies.counted[name] = Count(look.start, look.end, name, 0)
            continue
        copies.missed[name] = "exempt" if profile.settings.hold else "unverified"
        for found in (copies.clears_at, copies.holders, copies.lingering):
            found.pop(name, None)


def _searched_with_copies(copies: Copies, propagation: Propagation, histories: Histories, name: str) -> Look | None:
    """Return the sweep that found nobody in a source, if others have read all that was made from it until then."""
    search, since, profiles = propagation.scope.search, propagation.request.opened_at, histories.profiles
    if not search or profiles[name].settings.hold or profiles[name].old_versions == "warehouse":
        return None
    if profiles[name].hides_old_versions and profiles[name].keeps_old_versions:
        return None
    if not (look := search.first(name, since, lambda look: look.empties() and look.finds_none())):
        return None
    copies.empty_sources[name] = look.ticks[1]
    for copy in reachable([name], histories.onward):
        is_older = profiles[copy].gets_verdicts and histories.graph.first_write(copy) <= look.ticks[1]
        if is_older and not search.first(copy, since, lambda look: not (look.unread or look.unsure)):
            return None
    return look


def _add_declared(copies: Copies, propagation: Propagation, histories: Histories, kept: Collection[str]) -> None:
    """Add the declared copies, but for those that events already leave open or exempt."""
    for name, copy in declared_copies(propagation, histories, copies.holders, kept).items():
        if name not in copies.holders and name not in copies.lingering and name not in copies.missed:
            copies.declared[name] = copy
        copies.clears_at.pop(name, None)  # Waiting would not settle it.


def _state(propagation: Propagation, name: str, profile: Profile, certain: bool) -> str:
    match = propagation.scope.standing_match(name)
    rows_found = bool(propagation.scope.standing_rows(name) or (match and match.dataset == name))
    if not profile.gets_verdicts and not rows_found:
        return TEMPORARY
    if profile.settings.hold or (profile.passes_nothing_on and not rows_found):
        return "exempt"
    return "stale" if certain else "unverified"


def _old_versions_gone(propagation: Propagation, histories: Histories, name: str, copies: Copies) -> int | None:
    went = stored_until = propagation.holds[WORST][name][-1]
    if any(histories.into(name).of(VIEW_KINDS)):  # A view has no versions of its own.
        solver = propagation.solver(name, WORST)
        stored = union([solver.stored((), BEGINNING), solver.found()])
        if not stored or (name in propagation.erased and solver.last_puts(went)[0] == NEVER):
            return time_of(went)
        stored_until = stored[-1]
    profile = histories.profiles[name]
    if profile.old_versions == "topic" and profile.settings.expires is not None and name not in propagation.erased:
        put, _ = propagation.solver(name, WORST).last_puts(went)
        if put != NEVER and time_of(put) + profile.settings.expires <= time_of(went):
            return time_of(went)  # Records that have expired are in no log.
    lapses = (lapse_of(histories, name, stored_until), _searched_clear(propagation, histories, name, stored_until))
    if (lapse := min(filter(None, lapses), default=None)) is None:
        return None
    copies.lapses[name] = lapse
    return max(lapse.time, time_of(went))


def _searched_clear(propagation: Propagation, histories: Histories, name: str, removed: Tick) -> Lapse | None:
    """Return the first sweep that read all files or records after the removal, and found nothing."""
    search, profile = propagation.scope.search, histories.profiles[name]
    if not search or profile.hides_old_versions or profile.old_versions not in ("lake", "topic", "unknown_format"):
        return None
    at_once = search.last(name, time_of(removed))
    since = at_once.start if at_once and at_once.end == time_of(removed) else time_of(removed)
    look = search.first(name, since, lambda look: look.finds_none() and not look.unsure)
    return Lapse(look.end, "search") if look else None


def is_unknown(histories: Histories, name: str) -> bool:
    """Tell whether only erasures name the dataset, which is how a mistyped name looks."""
    graph = histories.graph
    is_named = histories.profiles[name].named or graph.is_implied(name) or graph.has_known_contents(name)
    return not (is_named or graph.was_searched(name))
