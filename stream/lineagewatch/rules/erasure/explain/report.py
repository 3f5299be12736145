"""Everything that is known about one erasure, in the form that `check`, the API and the exports publish."""

from typing import cast

from lineagewatch.common.graphs import reachable
from lineagewatch.common.times import to_datetime
from lineagewatch.rules.erasure.explain.steps import jobs_to_rerun
from lineagewatch.rules.erasure.explain.verdicts import EXPLANATIONS, Explainer, Verdict
from lineagewatch.rules.erasure.model import (
    OPEN_STATES,
    DatasetVerdict,
    ErasureReport,
    ErasureSummary,
    OperatorNote,
    State,
)
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.rule import ErasureRule
from lineagewatch.rules.erasure.solver.intervals import WORST
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.solver.states import holders
from lineagewatch.rules.erasure.standing import status_of
from lineagewatch.rules.evidence import Evidence

_MAX_PATH = 64


def summary(rule: ErasureRule, request: Request) -> ErasureSummary:
    """Cheap, and as of the rule's last judgement."""
    first, owner = request.erasings[0], rule.owner(request)
    return ErasureSummary(
        id=request.id,
        status=rule.status(request),
        opened_at=to_datetime(request.opened_at),
        requested_at=None if request.requested_at is None else to_datetime(request.requested_at),
        deadline=to_datetime(request.deadline),
        extended=request.extension is not None,
        opened_by=first.opened_by,
        origin=first.origin,
        evidence=Evidence.of(first.opening_evidence),
        owner=owner.name if owner else None,
        erased=list(request.erased),
    )


def report(rule: ErasureRule, request: Request, now: int) -> ErasureReport:
    propagation, profiles, graph = (
        rule.tracker.propagation(request),
        rule.tracker.histories.profiles,
        rule.tracker.histories.graph,
    )
    verdicts, via = Explainer(propagation, rule.tracker.histories).verdicts(now)
    status = status_of(request.withdrawal is not None, any(verdict.state in OPEN_STATES for verdict in verdicts))
    steps = rule.tracker.remedies(propagation, holders(propagation, profiles, now)).steps if status == "open" else ()
    paths = _paths(request.erased, via)
    upstream = reachable(request.erased, graph.upstream).difference(propagation.holds[WORST])
    return ErasureReport(
        **{**dict(summary(rule, request)), "status": status},
        datasets=[_published(rule, verdict, *paths[verdict.dataset]) for verdict in verdicts],
        steps=[step.published() for step in steps],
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
        first_seen_after_opening=_first_seen_after_opening(rule, propagation),
        sources_not_erased=sorted(
            name for name in upstream if not profiles[name].passes_nothing_on and not profiles[name].temporary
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
        explanation += f": {rule.tracker.histories.profiles[verdict.dataset].settings.hold}"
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


def _first_seen_after_opening(rule: ErasureRule, propagation: Propagation) -> list[str]:
    histories, request = rule.tracker.histories, propagation.request
    passing = reachable(request.erased, histories.onward)
    found = []
    for name in passing.difference(propagation.holds[WORST]):
        profile, seen = histories.profiles[name], histories.graph.first_seen(name)
        if profile.temporary or profile.passes_nothing_on or seen is None or seen.time < request.opened_at:
            continue
        _, replaced = min(
            (history.timeline.starts[0], history.completed and history.mode in (Mode.REPLACE, Mode.VIEW, Mode.DROP))
            for history in histories.into(name)
        )
        if not replaced:
            found.append(name)
    return sorted(found)
