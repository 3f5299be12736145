"""What to do about the datasets that still hold the data, in dependency order."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from lineagewatch.common.graphs import components, reachable
from lineagewatch.events import marks
from lineagewatch.rules.erasure.model import OPEN_STATES, Action, NextStep
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.state.records import Status

_IN_PLACE = "Delete the rows in place, or refresh it fully from clear inputs."


class Step(Struct, frozen=True, gc=False):
    """One thing to do about one dataset. `advice` says it in words."""

    action: Action
    dataset: str
    job: str | None
    advice: str

    def published(self) -> NextStep:
        return NextStep(action=self.action, dataset=self.dataset, job=self.job, advice=self.advice)


def jobs_to_rerun(steps: tuple[Step, ...]) -> list[str]:
    """Return the jobs that need only run again, each after its inputs and before whatever reads its outputs."""
    jobs = [step.job for step in steps if step.job and step.action in ("rerun", "run_erasure")]
    return [job for index, job in enumerate(jobs) if not index or jobs[index - 1] != job]


class Remedies(NamedTuple):
    """The open datasets with their states, and the steps. Both come inputs first."""

    datasets: tuple[tuple[str, str], ...]
    steps: tuple[Step, ...]


class Producer(Struct, frozen=True, gc=False):
    """How a dataset is made today."""

    job: str
    mode: Mode
    inputs: tuple[str, ...]
    completed: bool


def producer_of(histories: Histories, dataset: str) -> Producer | None:
    """By its last write that filled it; a completed one if there is any."""
    writes = [
        (
            history.completed or history.mode is Mode.STREAM,
            history.timeline.reach[-1],
            history.edge.job,
            history.mode,
            history.inputs,
        )
        for history in histories.into(dataset)
        if history.edge.job
        and not history.edge.drops
        and history.edge.marks.isdisjoint((marks.ALTER, marks.ERASURE))
        and (history.inputs or not histories.is_erasure_job(history.edge.job))
    ]
    if not writes:
        return None
    completed, _, job, mode, inputs = max(writes)
    return Producer(job, mode, inputs, completed)


def erased_dataset_steps(propagation: Propagation, states: Mapping[str, str]) -> dict[str, Step]:
    """The steps that depend on the request: erased datasets that were never erased, or can be loaded again."""
    steps = {}
    for name, erased in propagation.erased.items():
        if states.get(name) not in OPEN_STATES:
            continue
        if all(erasing.status is not Status.COMPLETED for erasing in erased.erasings):
            if job := erased.erasings[-1].job:
                advice = f"Run the erasure of {name} again: {job} did not complete."
                steps[name] = Step("run_erasure", name, job, advice)
            else:
                advice = f"Delete the rows from {name}, or attest it again: what was declared has been withdrawn."
                steps[name] = Step("erase_in_place", name, None, advice)
        elif states[name] == "unverified" and erased.reload_sources:
            sources = ", ".join(sorted(erased.reload_sources))
            advice = f"Erase {sources} under this request, or attest that it was erased: it reloads {name}."
            steps[name] = Step("erase_source", min(erased.reload_sources), None, advice)
    return steps


def remedies(
    states: Mapping[str, str],
    producers: Mapping[str, Producer | None],
    given: Mapping[str, Step],
    histories: Histories,
) -> Remedies:
    def holding_inputs(name: str) -> list[str]:
        producer = producers[name]
        if producer is None or states[name] == "exempt":
            return []
        return [source for source in producer.inputs if source in states and source != name]

    def held_input(name: str) -> str | None:
        """An input under a legal hold, also behind temporary datasets."""
        direct = holding_inputs(name)
        behind = reachable(direct, lambda one: holding_inputs(one) if states[one] == "temporary" else ())
        return min((one for one in behind.union(direct) if states[one] == "exempt"), default=None)

    open_datasets = sorted(name for name, state in states.items() if state in OPEN_STATES)
    datasets: list[tuple[str, str]] = []
    steps: list[Step] = []
    for members in components(open_datasets, holding_inputs):
        for name in sorted(members):
            if states[name] in OPEN_STATES:
                datasets.append((name, states[name]))
            if name in given:
                steps.append(given[name])
            if states[name] != "exempt" and (name not in given or given[name].action == "erase_source"):
                waits = name in given or bool(holding_inputs(name))
                steps += _steps(
                    name, states[name], producers[name], len(members) > 1, held_input(name), waits, histories
                )
    return Remedies(tuple(datasets), tuple(steps))


def _steps(
    name: str,
    state: str,
    producer: Producer | None,
    in_cycle: bool,
    kept: str | None,
    waits: bool,
    histories: Histories,
) -> Iterator[Step]:
    job = producer.job if producer else None

    def in_place(why: str, advice: str = _IN_PLACE) -> Step:
        expiring = (
            " The data also leaves by itself when it expires." if histories.profiles[name].settings.expires else ""
        )
        return Step("erase_in_place", name, job, f"A re-run will not help {name}: {why}. {advice}{expiring}")

    if state == "temporary":
        if job:
            yield Step("rerun", name, job, f"Re-run {job}, which fills the temporary {name}.")
    elif producer is None:
        yield in_place("no job is known to rebuild it", "Delete the rows in place, or drop it.")
    elif kept:
        advice = "Leave the person's rows out in that job, or put this dataset under the hold too."
        yield in_place(f"{job} copies from {kept}, which is under a legal hold", advice)
    elif producer.mode is Mode.VIEW and producer.completed and waits:
        return  # It clears with its inputs.
    elif producer.mode in (Mode.APPEND, Mode.STREAM):
        yield in_place(f"{job} only appends to it")
    elif name in producer.inputs:
        yield in_place(f"{job} merges into it, which keeps the old rows")
    elif in_cycle:
        yield in_place("it is rebuilt from its own copies", "Delete the rows in place, in each dataset of the cycle.")
    elif producer.mode in (Mode.REPLACE, Mode.VIEW):
        yield Step("rerun", name, job, f"Re-run {job} to rebuild {name}.")
    else:
        if waits or state == "stale" or not producer.completed:
            yield Step("rerun", name, job, f"Re-run {job}, which writes {name}.")
        advice = (
            f"{job} does not say whether it replaces {name}. If it does, assert `writes: replace` in the policy; "
            "if it appends, delete the rows in place."
        )
        yield Step("state_write_mode", name, job, advice)
