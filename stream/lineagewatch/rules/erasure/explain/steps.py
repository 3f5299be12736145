"""What to do about the datasets that still hold the data, in dependency order. `advice` puts it into words."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from lineagewatch.common.graphs import components, reachable
from lineagewatch.rules.erasure.counts import Count
from lineagewatch.rules.erasure.explain.copies import TEMPORARY, Copies
from lineagewatch.rules.erasure.explain.makers import Maker
from lineagewatch.rules.erasure.explain.searched import Doubt
from lineagewatch.rules.erasure.model import OPEN_STATES, Task
from lineagewatch.rules.erasure.recipients import UNSENT
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import WORST
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.state.records import Status
from lineagewatch.state.timeline import BEGINNING, FOREVER

_SEARCH_TASKS: dict[str, tuple[Task, str]] = {
    "person_not_found": ("check_key", ""),
    "person_ambiguous": ("check_key", "ambiguous"),
    "search_cannot_tell": ("delete_copy", "keyless"),
}
# An erasure cannot be undone, so nobody should go ahead while one of these awaits its second person.
_SPARING = ("hold", "keep", "refuse", "ask-identity")


class Step(Struct, frozen=True, gc=False):
    """One thing to do, about one dataset or about all those of one job."""

    task: Task
    datasets: tuple[str, ...]
    job: str = ""
    why: str = ""  # which of the task's cases it is
    other: tuple[str, ...] = ()  # the datasets that the case is about, such as a source or an input under a hold
    owner: str | None = None
    settings: tuple[tuple[str, str], ...] = ()  # for the policy, by dataset: the settings that would settle it
    locations: tuple[tuple[str, str], ...] = ()  # by dataset: where it can be inspected
    lacks_start: bool = False  # the job's runs send no START, which may be all that is wrong
    store: str = ""  # to be searched

    @property
    def holds_up(self) -> tuple[str, ...]:
        """Return the open datasets that wait for it."""
        return self.other if self.task == "erase_source" else self.datasets


class Remedies(NamedTuple):
    """The open datasets with their states, and the steps. Both come inputs first."""

    datasets: tuple[tuple[str, str], ...]
    steps: tuple[Step, ...]


class Situation(NamedTuple):
    """All that the steps depend on, of one request. Requests in the same situation have the same steps."""

    holders: frozenset[tuple[str, str]]
    lingering: frozenset[str]
    waiting: frozenset[str]
    own_steps: frozenset[tuple[str, Step]]
    missed: tuple[str, ...] = ()  # the required sources that were not erased
    awaits_erasure: bool = False
    further: tuple[Step, ...] = ()  # for the copies to which only a declared flow or a hole in the evidence leads
    with_leftovers: frozenset[str] = frozenset()  # those of `further` that are stale
    first: tuple[Step, ...] = ()  # about the request as a whole


def situation_of(propagation: Propagation, copies: Copies) -> Situation:
    doubts = copies.searched.doubts if copies.searched else {}
    beside_rows = copies.searched.beside_rows if copies.searched else {}
    return Situation(
        frozenset(copies.holders.items()),
        frozenset(
            name
            for name, state in copies.lingering.items()
            if state in OPEN_STATES and name not in copies.holes and name not in doubts
        ),
        copies.waiting(propagation.request.deadline),
        frozenset(dict(_own_steps(propagation, copies)).items()),
        tuple(name for name, state in copies.missed.items() if state in OPEN_STATES),
        copies.awaits_erasure,
        (
            *_declared_steps(copies),
            *_hole_steps(copies),
            *_search_steps(beside_rows | doubts),
            *_backup_steps(copies),
            *notice_steps(copies),
        ),
        frozenset(name for found in (doubts, copies.backups) for name in found if found[name].state == "stale"),
        tuple(_request_steps(propagation.request, copies)),
    )


def _request_steps(request: Request, copies: Copies) -> Iterator[Step]:
    proposed = {one.action for one in request.history.proposed}
    yield from (Step("await_second_person", (), why="spares", other=(one,)) for one in _SPARING if one in proposed)
    if request.clock.awaits_identity:
        yield Step("await_identity", ())
    yield from (Step("await_second_person", (), other=(one,)) for one in sorted(proposed.difference(_SPARING)))
    if copies.awaits_answer:
        yield Step("answer_access", ())
    if copies.awaits_search:
        left_out = tuple(copies.unsearched or ())
        yield Step("support_no_data", (), why="partly" if left_out else "", other=left_out)


def _search_steps(doubts: dict[str, Doubt]) -> Iterator[Step]:
    """Yield what to remove or to decide, and last what to search."""
    alike: dict[Step, list[str]] = {}
    for name, doubt in sorted(doubts.items(), key=lambda entry: (entry[1].reason == "search_due", entry[0])):
        if doubt.reason == "found_in_leftovers":
            for place in doubt.details:
                alike.setdefault(Step("erase_found", (), why=place, store=doubt.store), []).append(name)
        elif doubt.reason == "not_readable":
            yield Step("make_readable", (name,), other=doubt.details, store=doubt.store)
        elif doubt.state in OPEN_STATES:
            task, why = _SEARCH_TASKS.get(doubt.reason, ("search", doubt.why))
            if doubt.reason == "not_searched":
                why = why or "required"
            alike.setdefault(Step(task, (), why=why, store=doubt.store), []).append(name)
    yield from (replace(step, datasets=tuple(names)) for step, names in alike.items())


def _backup_steps(copies: Copies) -> Iterator[Step]:
    alike: dict[Step, list[str]] = {}
    for name, backup in sorted(copies.backups.items()):
        if backup.state in OPEN_STATES:
            why = "counted" if backup.state == "stale" and not backup.store else backup.reason.removeprefix("backup_")
            step = Step("rotate_backup", (), why=why, store=backup.store, other=(backup.folder,))
            alike.setdefault(step, []).append(name)
    yield from (replace(step, datasets=tuple(names)) for step, names in alike.items())


def notice_steps(copies: Copies) -> Iterator[Step]:
    """Yield the notices to send, and the confirmations to get. Those stay steps of a complete request."""
    for notice in (one for one in copies.notices if one.state in UNSENT):
        yield Step("notify", (), why="again" if notice.state == "due_again" else "", other=(notice.recipient,))
    yield from (Step("await_receipt", (), other=(one.recipient,)) for one in copies.notices if one.state == "sent")


def _hole_steps(copies: Copies) -> Iterator[Step]:
    alike: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}
    for name, hole in sorted(copies.holes.items()):
        alike.setdefault((hole.evidence.job, hole.kind, hole.ids), []).append(name)
    for (job, kind, ids), names in alike.items():
        yield Step("fill_hole", tuple(names), job, why=kind, other=ids)


def _declared_steps(copies: Copies) -> Iterator[Step]:
    for name, copy in sorted(copies.declared.items(), key=lambda entry: (entry[1].hop.rank, entry[0])):
        if copy.state not in OPEN_STATES:
            continue
        hop, owner = copy.hop, copy.hop.owner or None
        if hop.omitted:
            declared_input = f"{copy.source} ({hop.file})"
            yield Step("check_declared", (name,), hop.job, why="omitted", other=(declared_input,), owner=owner)
        elif hop.file:
            yield Step("check_declared", (name,), hop.job, other=(hop.file,), owner=owner)
        else:
            yield Step("check_declared", (name,), why="onward", other=(copy.source,))


def _own_steps(propagation: Propagation, copies: Copies) -> Iterator[tuple[str, Step]]:
    """Yield the steps that follow from the request's own evidence. The last for a dataset counts."""
    states = copies.holders
    for name, erased in propagation.erased.items():
        if states.get(name) not in OPEN_STATES:
            continue
        if all(erasing.status is not Status.COMPLETED for erasing in erased.erasings):
            job = erased.erasings[-1].job
            yield name, Step("run_erasure", (name,), job) if job else Step("erase_in_place", (name,), why="withdrawn")
        elif states[name] == "unverified" and erased.reload_sources:
            yield name, Step("erase_source", tuple(sorted(erased.reload_sources)), other=(name,))
    for name, counts in propagation.scope.probes.items():
        if states.get(name) in OPEN_STATES and (step := _counting_step(propagation, name, counts[-1])):
            yield name, step
    for name in propagation.scope.matches:
        if states.get(name) in OPEN_STATES and (step := _match_step(propagation, name, copies)):
            yield name, step
    for name, restore in copies.restores.items():
        yield name, Step("erase_in_place", (name,), restore.evidence.job, why="restored", other=(restore.backup,))
    for name in copies.unknown:
        yield name, Step("correct_name", (name,))


def _match_step(propagation: Propagation, name: str, copies: Copies) -> Step | None:
    """Return the step for rows that a search found. If lineage explains them, the planner may know a job to run."""
    solver, match = propagation.solver(name, WORST), propagation.scope.standing_match(name)
    if not match or solver.found()[-1] < FOREVER:
        return None
    if match.dataset != name:
        return Step("erase_found", (name,), why="nearby", other=(match.dataset,))
    if copies.searched and name in copies.searched.reappeared and match.clear_before:
        jobs = propagation.writers_since(name, match.clear_before.ticks[0])
        why = "reappeared" if jobs else "reappeared_unreported"
        return Step("erase_found", (name,), why=why, other=jobs, store=match.store)
    if (search := propagation.scope.search) and (look := search.last(name)) and look.unsure and not look.places:
        return Step("erase_found", (name,), why="keyless", store=match.store)
    is_copy = name not in propagation.erased and FOREVER in (*solver.stored((), BEGINNING)[-1:], *solver.shown()[-1:])
    return Step("erase_found", (name,), why="copied" if is_copy else "rows", store=match.store)


def _counting_step(propagation: Propagation, name: str, last: Count) -> Step | None:
    """Return what the dataset's counts call for: a delete, or the mending of a count that could not clear it."""
    if found := propagation.scope.standing_rows(name):
        return Step("erase_and_verify", (name,), why="" if found is last else "recounted")
    if last.ticks[0] < max(propagation.request.opening, propagation.holds[WORST][name][-2]):
        return None
    if last.doubt == "columns_not_read":
        return Step("count_all_columns", (name,), other=last.unread)
    return Step("vouch_for_count", (name,)) if last.doubt else None


def remedies(situation: Situation, makers: Mapping[str, Maker], histories: Histories) -> Remedies:
    planned = _Planner(situation, makers, histories).plan()
    if situation.further:
        known = dict(planned.datasets)
        names = (name for step in situation.further for name in step.datasets if name not in known)
        further = ((name, "stale" if name in situation.with_leftovers else "unverified") for name in names)
        planned = Remedies((*planned.datasets, *dict.fromkeys(further)), (*planned.steps, *situation.further))
    is_told = any(step.task == "erase_found" for step in planned.steps)  # A search has named the places.
    first = situation.first
    if situation.awaits_erasure and (situation.missed or not is_told):
        first += (Step("start_erasure", situation.missed),)
    elif situation.missed:
        first += (Step("cover_sources", situation.missed, why="" if histories.sources.are_listed else "unfed"),)
    return Remedies((*((name, "unverified") for name in situation.missed), *planned.datasets), (*first, *planned.steps))


class _Planner:
    def __init__(self, situation: Situation, makers: Mapping[str, Maker], histories: Histories) -> None:
        self._states = dict(situation.holders)
        self._own = dict(situation.own_steps)
        self._situation = situation
        self._makers = makers
        self._histories = histories

    def plan(self) -> Remedies:
        states, situation = self._states, self._situation
        datasets, steps = [], []
        for members in components(sorted(name for name in states if states[name] in OPEN_STATES), self._holding_inputs):
            for name in sorted(members):
                if states[name] in OPEN_STATES:
                    datasets.append((name, states[name]))
                if states[name] != "exempt" and name not in situation.waiting:
                    steps += self._steps_for(name, in_cycle=len(members) > 1)
        for name in sorted(situation.lingering | (self._own.keys() - states.keys())):
            datasets.append((name, "unverified"))
            if name not in situation.waiting:
                steps.append(self._own.get(name) or self._purge(name))
        return Remedies(tuple(datasets), tuple(map(self._with_owner, self._one_for_each_job(steps))))

    def _purge(self, name: str) -> Step:
        kind = self._histories.profiles[name].old_versions
        return Step("purge", (name,), why="" if kind == "lake" else kind, locations=self._locations(name))

    def _holding_inputs(self, name: str) -> list[str]:
        if self._states.get(name, "exempt") == "exempt":
            return []
        return [source for source in self._makers[name].inputs if source in self._states and source != name]

    def _held_input(self, name: str) -> str | None:
        """Return an input under a legal hold, also one behind temporary datasets."""
        states, direct = self._states, self._holding_inputs(name)
        behind = reachable(direct, lambda source: self._holding_inputs(source) if states[source] == TEMPORARY else ())
        return min((source for source in behind.union(direct) if states[source] == "exempt"), default=None)

    def _locations(self, name: str) -> tuple[tuple[str, str], ...]:
        return tuple((name, location) for location in self._histories.graph.aliases.locations(name)[:1])

    def _steps_for(self, name: str, in_cycle: bool) -> list[Step]:
        own = self._own.get(name)
        if own and own.why == "copied":
            step = self._mending(name, in_cycle, waits=bool(self._holding_inputs(name)))
            return [] if step is None else [step if step.task == "rerun" else replace(own, why="rows")]
        if own and own.task != "erase_source":
            return [own]
        if self._states[name] == "unverified" and (step := self._settling(name)):
            return [own, step] if own else [step]
        step = self._mending(name, in_cycle, waits=bool(own or self._holding_inputs(name)))
        if step and self._states[name] == "unverified" and self._makers[name].sends_no_start:
            step = replace(step, lacks_start=True)
        return [found for found in (own, step) if found]

    def _settling(self, name: str) -> Step | None:
        """Return the step that would show an unverified dataset to be clear already, if there is one."""
        maker, aliases = self._makers[name], self._histories.graph.aliases
        doubt, holding = maker.doubt, self._holding_inputs(name)
        if rivals := aliases.rivals(name):
            return Step("join_tables", (name,), other=rivals)
        # SQL can leave such a doubt too, as a swap does, and then there is no link to confirm.
        if holding and set(holding) <= set(maker.twins) and (twins := aliases.twins(holding[0])):
            return Step("join_tables", (name,), other=(holding[0], twins[0]))
        if doubt is None or any(self._states[source] in ("stale", "exempt") for source in holding):
            return None
        settings = [
            setting
            for setting, needed in (
                ("writes: replace", doubt.needs_replace),
                ("drop_deletes: true", doubt.needs_drop),
                ("unreported_inputs: clean", doubt.reloads),
            )
            if needed
        ]
        if doubt.reads_past:
            return Step("erase_in_place", (name,), doubt.job, why="reads_past")
        if not settings:
            return None
        task: Task = "vouch_for_reload" if doubt.reloads else "confirm_drop" if doubt.needs_drop else "confirm_replace"
        why = "omitted" if doubt.reloads and doubt.omits_inputs else ""
        lines = ((name, ", ".join(settings)),)
        return Step(task, (name,), doubt.job, why, settings=lines, locations=() if why else self._locations(name))

    def _mending(self, name: str, in_cycle: bool, waits: bool) -> Step | None:
        """Return the step that takes the data out."""
        maker = self._makers[name]

        def in_place(why: str, *other: str) -> Step:
            return Step("erase_in_place", (name,), maker.job, why, other)

        if self._states[name] == TEMPORARY:
            return Step("rerun", (name,), maker.job) if maker.job and not maker.one_off else None
        if not maker.job:
            return in_place("no_job")
        if held := self._held_input(name):
            return in_place("held_input", held)
        if maker.mode is Mode.VIEW and maker.completed and waits:
            return None  # It clears with its inputs.
        if maker.one_off:
            return Step("delete_copy", (name,), maker.job, maker.one_off)
        if maker.refreshable and maker.mode is Mode.APPEND and not in_cycle:
            return in_place("incremental")
        if name in maker.inputs:
            return in_place("merges")
        if maker.mode in (Mode.APPEND, Mode.STREAM):
            return in_place("appends")
        if in_cycle:
            return in_place("cycle")
        if maker.mode in (Mode.REPLACE, Mode.VIEW):
            return Step("rerun", (name,), maker.job)
        if maker.completed and not (maker.doubt and maker.doubt.needs_replace):
            return in_place("cannot_show")
        settings = ((name, "writes: replace"),)
        return Step("rerun", (name,), maker.job, settings=settings, locations=self._locations(name))

    def _one_for_each_job(self, steps: list[Step]) -> Iterator[Step]:
        """Join the like steps of one job, or of one store and owner, unless another step must come between them."""
        groups: dict[object, list[int]] = {}
        group_of: dict[str, list[object]] = {}
        for place, step in enumerate(steps):
            doer = step.job or (step.store and (step.store, self._with_owner(step).owner))
            key = (step.task, doer, step.why, step.other) if doer else place
            groups.setdefault(key, []).append(place)
            for name in step.datasets:
                group_of.setdefault(name, []).append(key)
        if len(groups) == len(steps):
            yield from steps
            return

        def needs(node: object) -> Iterator[object]:
            """Yield what must come first: for a step its datasets' inputs, and for a dataset its steps."""
            if isinstance(node, str):
                yield from group_of.get(node) or self._holding_inputs(node)
            else:
                names = (name for place in groups[node] for name in steps[place].datasets)
                yield from (source for name in names for source in self._holding_inputs(name))

        for members in components(list(groups), needs):
            keys = [node for node in members if not isinstance(node, str)]
            if len(keys) == 1:
                yield _joined([steps[place] for place in groups[keys[0]]])
            else:
                yield from (steps[place] for place in sorted(place for key in keys for place in groups[key]))

    def _with_owner(self, step: Step) -> Step:
        profiles = self._histories.profiles
        owner = profiles.job_owner(step.job)
        return replace(step, owner=owner.name if owner else profiles[step.datasets[0]].settings.owner)


def only_about(step: Step, dataset: str) -> Step:
    """Return the part of a job's step that is about one of its datasets."""
    own = {
        field: tuple(pair for pair in getattr(step, field) if pair[0] == dataset) for field in ("settings", "locations")
    }
    return replace(step, datasets=(dataset,), **own)


def _joined(steps: list[Step]) -> Step:
    return replace(
        steps[0],
        datasets=tuple(name for step in steps for name in step.datasets),
        settings=tuple(setting for step in steps for setting in step.settings),
        locations=tuple(location for step in steps for location in step.locations),
    )
