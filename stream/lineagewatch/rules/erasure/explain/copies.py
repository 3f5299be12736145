"""Goes from when each dataset holds the data to its state now."""

from dataclasses import dataclass, field

from lineagewatch.rules.erasure.explain.declared import DeclaredCopy, declared_copies
from lineagewatch.rules.erasure.explain.old_versions import Lapse, lapse_of
from lineagewatch.rules.erasure.model import OPEN_STATES
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import BEST, NEVER, WORST, union
from lineagewatch.rules.erasure.solver.modes import VIEW_KINDS
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.sources import missed_sources
from lineagewatch.rules.profiles import Profile
from lineagewatch.state.timeline import BEGINNING, FOREVER, last_tick, time_of

# In place of a state: the dataset passes the data on, and gets no verdict.
TEMPORARY = "temporary"


@dataclass(slots=True)
class Copies:
    """Where one request's data is now."""

    holders: dict[str, str] = field(default_factory=dict)  # the state of each whose current version holds it, or may
    lingering: dict[str, str] = field(default_factory=dict)  # the state of each that has it in old versions only
    unknown: list[str] = field(default_factory=list)  # erased, and named by nothing else
    missed: dict[str, str] = field(default_factory=dict)  # the state of each required source that was not erased
    declared: dict[str, DeclaredCopy] = field(default_factory=dict)  # reached only by way of a declared flow
    awaits_erasure: bool = False  # the request was only received
    lapses: dict[str, Lapse] = field(default_factory=dict)  # of old versions, past or future
    clears_at: dict[str, int] = field(default_factory=dict)  # for those that only wait
    next_change: int | None = None  # when time alone will next change any of this

    def open(self) -> dict[str, str]:
        """Return the stale and the unverified datasets, with their states."""
        states = {**self.lingering, **dict.fromkeys(self.unknown, "unverified"), **self.missed, **self.holders}
        states.update((name, copy.state) for name, copy in self.declared.items() if copy.state)
        return {name: state for name, state in states.items() if state in OPEN_STATES}

    def incomplete(self) -> bool:
        return self.awaits_erasure or bool(self.open())

    def waiting(self, deadline: int) -> frozenset[str]:
        """Return the datasets that will clear by themselves in time."""
        return frozenset(name for name, time in self.clears_at.items() if time <= deadline)


def copies_of(propagation: Propagation, histories: Histories, now: int) -> Copies:
    """Data that an event dated ahead of the clock puts in counts at once. Its removal waits for the clock."""
    tick, best, profiles = last_tick(now), propagation.holds[BEST], histories.profiles
    copies, changes = Copies(), []
    for name, held in propagation.holds[WORST].items():
        profile, went = profiles[name], held[-1]
        if went > tick:
            certain = best[name][-1] if name in best else BEGINNING
            copies.holders[name] = _state(propagation, name, profile, certain > tick)
            changes += [time_of(end) for end in (certain, went) if tick < end < FOREVER]
        if went == FOREVER or not profile.gets_verdicts:
            continue
        gone_at: int | None = time_of(went)
        if profile.keeps_old_versions and not profile.passes_nothing_on:
            gone_at = _old_versions_gone(propagation, histories, name, copies)
            if went <= tick and (gone_at is None or gone_at > now):
                copies.lingering[name] = "exempt" if profile.settings.hold else "unverified"
        if gone_at is not None and gone_at > now:
            copies.clears_at[name] = gone_at
            changes.append(gone_at)
    for name in propagation.request.named:
        if name not in copies.holders and _is_unknown(histories, name):
            copies.unknown.append(name)
            copies.lingering.pop(name, None)
            copies.clears_at.pop(name, None)
    copies.awaits_erasure = propagation.request.awaits_erasure
    for name, state in missed_sources(propagation.request, histories).items():
        copies.clears_at.pop(name, None)
        if copies.holders.get(name) not in OPEN_STATES:
            copies.missed[name] = state
            copies.holders.pop(name, None)
            copies.lingering.pop(name, None)
    _add_declared(copies, propagation, histories)
    copies.next_change = min(changes, default=None)
    return copies


def _add_declared(copies: Copies, propagation: Propagation, histories: Histories) -> None:
    """Add the declared copies, but for those that events already leave open or exempt."""
    for name, copy in declared_copies(propagation, histories).items():
        if name not in copies.holders and name not in copies.lingering and name not in copies.missed:
            copies.declared[name] = copy
        copies.clears_at.pop(name, None)  # Waiting would not settle it.


def _state(propagation: Propagation, name: str, profile: Profile, certain: bool) -> str:
    probes = propagation.scope.probes.get(name)
    rows_found = bool(probes and probes[-1].rows)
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
    if (lapse := lapse_of(histories, name, stored_until)) is None:
        return None
    copies.lapses[name] = lapse
    return max(lapse.time, time_of(went))


def _is_unknown(histories: Histories, name: str) -> bool:
    """Tell whether only erasures name the dataset, which is how a mistyped name looks."""
    graph = histories.graph
    return not (histories.profiles[name].named or graph.is_implied(name) or graph.has_known_contents(name))
