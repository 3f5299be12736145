"""Everything that is known about one erasure, in the form that `check`, the API and the exports publish."""

from datetime import datetime
from typing import Literal, cast

from pydantic import BaseModel, Field

from lineagewatch.common.graphs import reachable
from lineagewatch.common.times import to_datetime
from lineagewatch.events.facts import ErasureAction
from lineagewatch.rules.erasure.explain.verdicts import EXPLANATIONS, Explainer, Verdict
from lineagewatch.rules.erasure.requests import OpenedBy, Request
from lineagewatch.rules.erasure.rule import ErasureRule
from lineagewatch.rules.erasure.solver.intervals import WORST
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.solver.states import OPEN_STATES, State, holders
from lineagewatch.rules.findings import Action, Step
from lineagewatch.rules.profiles import Origin
from lineagewatch.state.records import Sighting

LIMITS = (
    "Verdicts are about datasets, not rows, and cover only what emitted lineage.",
    "Spark reports a partition overwrite as OVERWRITE, so such tables must be marked as appended to in the policy.",
    "Nothing is known from before the first event.",
)
_MAX_PATH = 64


class Evidence(BaseModel):
    """The run that shows something. A DatasetEvent and an operator have no job; a JobEvent has no run."""

    job: str | None
    run: str | None
    time: datetime

    @classmethod
    def of(cls, sighting: Sighting) -> "Evidence":
        time, job, run = sighting
        return cls(job=job or None, run=run or None, time=to_datetime(time))


class NextStep(BaseModel):
    action: Action
    dataset: str
    job: str | None
    advice: str

    @classmethod
    def of(cls, step: Step) -> "NextStep":
        return cls(action=step.action, dataset=step.dataset, job=step.job, advice=step.advice)


class DatasetVerdict(BaseModel):
    dataset: str
    state: State
    reason: str
    explanation: str
    evidence: Evidence
    origin: Origin
    cleared_at: datetime | None = Field(description="When the data went. Null unless it is cleared.")
    path: list[str] = Field(description="From an erased dataset to this one. Of a very long path, the end.")
    path_omitted: int = Field(description="How many datasets are left out after the first of `path`.")


class OperatorNote(BaseModel):
    action: ErasureAction
    by: str
    time: datetime
    reason: str
    datasets: list[str]
    at: datetime | None


class ErasureSummary(BaseModel):
    id: str
    status: Literal["open", "complete", "withdrawn"]
    opened_at: datetime
    requested_at: datetime | None
    deadline: datetime
    extended: bool
    opened_by: OpenedBy
    origin: Origin
    evidence: Evidence
    owner: str | None
    erased: list[str]


class ErasureReport(ErasureSummary):
    datasets: list[DatasetVerdict]
    steps: list[NextStep] = Field(description="What remains to do, in dependency order.")
    rerun: list[str] = Field(description="The jobs among the steps that need only run again, in that order.")
    operator_notes: list[OperatorNote]
    first_seen_after_opening: list[str] = Field(
        description="Descendants that may be older than the events: first seen in a write that did not replace them."
    )
    sources_not_erased: list[str]


def jobs_to_rerun(steps: tuple[Step, ...]) -> list[str]:
    """A job that fills several datasets runs after all their inputs, and before whatever reads them."""
    jobs = [step.job for step in steps if step.job and step.action in ("rerun", "run_erasure")]
    return [job for index, job in enumerate(jobs) if not index or jobs[index - 1] != job]


def summary(rule: ErasureRule, request: Request) -> ErasureSummary:
    """Cheap, and as of the rule's last judgement."""
    first, owner = request.erasings[0], rule.owner(request)
    return ErasureSummary(
        id=request.id,
        status="withdrawn" if request.withdrawal else "open" if request.id in rule.open else "complete",
        opened_at=to_datetime(request.opened_at),
        requested_at=None if request.requested_at is None else to_datetime(request.requested_at),
        deadline=to_datetime(request.deadline),
        extended=request.extension is not None,
        opened_by=first.opened_by,
        origin=first.origin,
        evidence=Evidence.of((first.start, first.job, first.run)),
        owner=owner[0] if owner else None,
        erased=list(request.erased),
    )


def report(rule: ErasureRule, request: Request, now: int) -> ErasureReport:
    walk, profiles, graph = rule.walk(request), rule.flows.profiles, rule.flows.graph
    verdicts, via = Explainer(walk, rule.flows).verdicts(now)
    is_open = not request.withdrawal and any(verdict.state in OPEN_STATES for verdict in verdicts)
    steps = rule.remedies(walk, holders(walk, profiles, now))[1] if is_open else ()
    paths = _paths(request.erased, via)
    upstream = reachable(request.erased, graph.upstream).difference(walk.holds[WORST])
    status = "withdrawn" if request.withdrawal else "open" if is_open else "complete"
    return ErasureReport(
        **{**dict(summary(rule, request)), "status": status},
        datasets=[_published(rule, verdict, *paths[verdict.dataset]) for verdict in verdicts],
        steps=[NextStep.of(step) for step in steps],
        rerun=jobs_to_rerun(steps),
        operator_notes=[
            OperatorNote(
                action=command.action,
                by=command.by,
                time=to_datetime(command.time),
                reason=command.reason,
                datasets=list(command.datasets),
                at=None if command.at is None else to_datetime(command.at),
            )
            for command in request.commands
        ],
        first_seen_after_opening=_first_seen_after_opening(rule, walk),
        sources_not_erased=sorted(
            name for name in upstream if not profiles[name].anonymous and not profiles[name].temporary
        ),
    )


def _paths(erased: tuple[str, ...], via: dict[str, str]) -> dict[str, tuple[list[str], int]]:
    """Whole paths would make the report of a long chain quadratic."""
    paths = {name: ([name], 0) for name in erased}
    for name, source in via.items():  # Sources come first.
        path, omitted = paths[source]
        cut = len(path) == _MAX_PATH
        paths[name] = ([path[0], *path[1 + cut :], name], omitted + cut)
    return paths


def _published(rule: ErasureRule, verdict: Verdict, path: list[str], omitted: int) -> DatasetVerdict:
    explanation = EXPLANATIONS[verdict.reason]
    if verdict.reason == "legal_hold":
        explanation += f": {rule.flows.profiles[verdict.dataset].settings.hold}"
    return DatasetVerdict(
        dataset=verdict.dataset,
        state=cast(State, verdict.state),
        reason=verdict.reason,
        explanation=explanation,
        evidence=Evidence.of(verdict.evidence),
        origin=verdict.origin,
        cleared_at=None if verdict.cleared_at is None else to_datetime(verdict.cleared_at),
        path=path,
        path_omitted=omitted,
    )


def _first_seen_after_opening(rule: ErasureRule, walk: Propagation) -> list[str]:
    flows, request = rule.flows, walk.request
    passing = reachable(
        request.erased, lambda name: () if flows.profiles[name].anonymous else flows.graph.downstream(name)
    )
    found = []
    for name in passing.difference(walk.holds[WORST]):
        profile, seen = flows.profiles[name], flows.graph.first_seen(name)
        if profile.temporary or profile.anonymous or seen is None or seen[0] < request.opened_at:
            continue
        _, replaced = min(
            (flow.timeline.starts[0], flow.completed and flow.mode in (Mode.REPLACE, Mode.VIEW, Mode.DROP))
            for flow in flows.into(name)
        )
        if not replaced:
            found.append(name)
    return sorted(found)
