"""Each dataset's verdict, with its reason, the run that shows it and the way the data came."""

from collections import deque
from dataclasses import dataclass

from msgspec import Struct

from lineagewatch.rules.erasure.requests import ErasureRun
from lineagewatch.rules.erasure.solver.dataset import DatasetSolver
from lineagewatch.rules.erasure.solver.history import Histories, WriteHistory
from lineagewatch.rules.erasure.solver.intervals import BEST, NEVER, WORST, Reading, intersection, last_held
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.solver.run_search import RunSearch
from lineagewatch.rules.erasure.solver.states import holders
from lineagewatch.rules.profiles import Origin
from lineagewatch.state.records import Sighting, Status
from lineagewatch.state.timeline import FOREVER, Tick, time_of

EXPLANATIONS = {
    "not_erased": "the erasing run did not complete",
    "declaration_withdrawn": "what an operator declared was withdrawn",
    "not_written_since": "not written since the erasure",
    "only_appended": "only appended to since",
    "rebuilt_from_stale_input": "rebuilt from a stale input",
    "copied_from_stale_input": "filled from a stale input after the erasure",
    "written_during_removal": "another run put the data in while it was being removed",
    "view_of_stale_input": "a view of an input that holds the data",
    "mode_not_reported": "written since, but the write mode was not reported",
    "run_not_completed": "a run that did not complete may have written the data",
    "declared_only": "a job declares this flow, and no run has shown it",
    "reloaded_from_source": "loaded again from a source that was not erased",
    "built_from_unverified_input": "built from an input that may hold the data",
    "rebuilt": "rebuilt from clear inputs",
    "dropped": "dropped",
    "erased_in_place": "erased in place",
    "attested": "an operator states that it was erased",
    "expired": "the data has outlived the dataset's retention",
    "view_of_clear_input": "a view whose inputs are clear",
    "legal_hold": "under a legal hold",
    "not_personal": "classified as not personal",
}


class Verdict(Struct, frozen=True, gc=False):
    dataset: str
    state: str
    reason: str  # a key of EXPLANATIONS
    evidence: Sighting  # job and run are empty for an operator's word, the run also for a JobEvent
    origin: Origin  # asserted where the verdict rests on the policy
    cleared_at: int | None


@dataclass(slots=True)
class _Put:
    tick: Tick
    evidence: Sighting
    history: WriteHistory
    index: int
    source: str | None
    through_view: bool


class Explainer:
    def __init__(self, propagation: Propagation, histories: Histories) -> None:
        self._propagation = propagation
        self._histories = histories
        self._opening = propagation.request.opening

    def verdicts(self, now: int) -> tuple[list[Verdict], dict[str, str]]:
        """The verdicts by name, and for every dataset that the data reached, the one that it came from."""
        propagation, profiles = self._propagation, self._histories.profiles
        states = holders(propagation, profiles, now)
        found, sources = {}, {}
        for name, holds in propagation.holds[WORST].items():
            state = states.get(name, "cleared")
            reading = BEST if state == "stale" else WORST
            solver = propagation.solver(name, reading)
            put = self._last_put(name, solver, reading)
            if put and put.source:
                sources[name] = put.source
            if not profiles[name].temporary and holds[-1] >= self._opening:
                cleared_at = time_of(holds[-1]) if state == "cleared" else None
                found[name] = Verdict(name, state, *self._explain(name, state, solver, put), cleared_at)
        return [found[name] for name in sorted(found)], self._tree(sources)

    def _sighting(self, history: WriteHistory, index: int) -> Sighting:
        run = self._histories.run(history, index)
        return Sighting(run.end, run.job, run.id if run.job and not run.declared else "")

    def _last_put(self, name: str, solver: DatasetSolver, reading: Reading) -> _Put | None:
        """The last time that the data went in. Ties go by name, so that the order of events cannot show."""
        holds, candidates = self._propagation.holds[reading], []
        for history, search in solver.storing:
            tick, index = search.last_put(Tick(FOREVER - 1))
            if tick != NEVER:
                candidates.append((tick, False, history, index))
        for history, held in solver.following:
            if shown := intersection(solver.defined(history), held):
                index = RunSearch(history.timeline, (history.timeline.starts[0], FOREVER)).last_put(
                    Tick(shown[-1] - 1)
                )[1]
                index = max(index, 0)  # The view is older than its first known definition.
                candidates.append((Tick(shown[-1] - 1), True, history, index))
        last = max((candidate[0] for candidate in candidates), default=None)
        puts = []
        for tick, through_view, history, index in candidates:
            if tick == last:
                start = tick if through_view else history.timeline.starts[index]
                carrying = (
                    one for one in history.inputs if one != name and last_held(holds.get(one, ()), tick) >= start
                )
                puts.append(
                    _Put(tick, self._sighting(history, index), history, index, next(carrying, None), through_view)
                )
        return max(puts, key=lambda put: (put.evidence, put.history.mode, put.source or ""), default=None)

    def _explain(self, name: str, state: str, solver: DatasetSolver, put: _Put | None) -> tuple[str, Sighting, Origin]:
        profile, erased = self._histories.profiles[name], self._propagation.erased.get(name)
        if state == "cleared":
            return self._cleared(name, solver, put)
        erasing = erased.erasings[-1] if erased else self._propagation.request.erasings[0]
        evidence = put.evidence if put else erasing.closing_evidence
        if state == "exempt":
            if profile.settings.hold:
                return "legal_hold", evidence, "asserted"
            return "not_personal", evidence, profile.classified_by or "emitted"
        if put is None or (erased and not self._came_back(name, solver)):
            reason = "declaration_withdrawn" if erasing.opened_by == "operator" else "not_erased"
            return reason, erasing.closing_evidence, erasing.origin
        if put.through_view and state == "stale":
            return "view_of_stale_input", evidence, "emitted"
        reason, shown = self._stale(name, put) if state == "stale" else self._unverified(name, put)
        return reason, shown, "emitted"

    def _came_back(self, name: str, solver: DatasetSolver) -> bool:
        """Whether an erased dataset holds the data for another reason than never having been erased."""
        first = solver.first_erased()
        return first != FOREVER and self._propagation.holds[WORST][name][-1] > first

    def _last_write(self, name: str, after: Tick, modes: tuple[Mode, ...]) -> Sighting | None:
        """The last completed write in one of these modes, if it ended after the tick."""
        histories = [history for history in self._histories.into(name) if history.completed and history.mode in modes]
        last = max((history.timeline.reach[-1] for history in histories), default=after)
        latest = (history for history in histories if history.timeline.reach[-1] == last > after)
        return max((self._sighting(history, history.timeline.last_to_end()) for history in latest), default=None)

    def _stale(self, name: str, put: _Put) -> tuple[str, Sighting]:
        erased = self._propagation.erased.get(name)
        erased_since = erased and any(
            one.status is Status.COMPLETED and one.ticks[1] >= put.tick for one in erased.erasings
        )
        if erased_since or self._last_write(name, put.tick, (Mode.REPLACE, Mode.DROP)):
            return "written_during_removal", put.evidence
        if put.tick >= self._opening and put.source and put.history.mode in (Mode.REPLACE, Mode.UNKNOWN):
            return "rebuilt_from_stale_input", put.evidence
        if put.source and (erased or self._propagation.holds[BEST][name][-2] >= self._opening):
            return "copied_from_stale_input", put.evidence
        if put.tick >= self._opening or put.history.timeline.ends[put.index] == FOREVER:
            return "only_appended", self._last_write(name, put.tick, (Mode.APPEND, Mode.STREAM)) or put.evidence
        if appended := self._last_write(name, self._opening, (Mode.APPEND, Mode.STREAM)):
            return "only_appended", appended
        return "not_written_since", put.evidence

    def _unverified(self, name: str, put: _Put) -> tuple[str, Sighting]:
        erased = self._propagation.erased.get(name)
        if erased and not erased.reload_sources.isdisjoint(put.history.inputs):
            return "reloaded_from_source", put.evidence
        if unknown := self._last_write(name, put.tick, (Mode.UNKNOWN, Mode.PERHAPS_VIEW)):
            return "mode_not_reported", unknown
        if put.history.status is Status.DECLARED:
            return "declared_only", put.evidence
        if not put.history.completed and put.history.mode is not Mode.STREAM:
            return "run_not_completed", put.evidence
        if put.history.mode is Mode.PERHAPS_VIEW and not put.through_view:
            return "mode_not_reported", put.evidence
        return "built_from_unverified_input", put.evidence

    def _cleared(self, name: str, solver: DatasetSolver, put: _Put | None) -> tuple[str, Sighting, Origin]:
        removals = list(solver.removals_at(self._propagation.holds[WORST][name][-1]))
        if erasing := min((one for one in removals if isinstance(one, ErasureRun)), default=None):
            reason = "attested" if erasing.opened_by == "operator" else "erased_in_place"
            return reason, erasing.closing_evidence, erasing.origin
        writes = [(self._sighting(*one), one[0]) for one in removals if not isinstance(one, ErasureRun)]
        if writes:
            evidence, history = min(writes, key=lambda write: write[0])
            return "dropped" if history.mode is Mode.DROP else "rebuilt", evidence, self._mode_origin(history)
        opened = self._propagation.request.erasings[0]
        if put and put.through_view:
            return "view_of_clear_input", put.evidence, self._mode_origin(put.history)
        return "expired", put.evidence if put else opened.closing_evidence, "asserted"

    def _mode_origin(self, history: WriteHistory) -> Origin:
        return "asserted" if self._histories.mode_is_asserted(history.edge) else "emitted"

    def _tree(self, preferred: dict[str, str]) -> dict[str, str]:
        """Each copy hangs from where its data last came, unless that would go round in a circle."""
        reached, downstream = self._propagation.holds[WORST], self._histories.onward
        via: dict[str, str] = {}
        queue = deque(self._propagation.request.erased)
        placed = set(queue)
        others: deque[tuple[str, str]] = deque()
        while queue or others:
            if queue:
                source = queue.popleft()
                edges = [(source, name) for name in sorted(downstream(source)) if name in reached]
                others += edges
                edges = [edge for edge in edges if preferred.get(edge[1]) == source]
            else:
                edges = [others.popleft()]
            for source, name in edges:
                if name not in placed:
                    placed.add(name)
                    via[name] = source
                    queue.append(name)
        return via
