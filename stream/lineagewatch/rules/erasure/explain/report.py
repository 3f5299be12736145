"""Everything that is known about one erasure, in the form that `check`, the API and the exports publish."""

from datetime import datetime
from typing import cast

from lineagewatch.common.graphs import reachable
from lineagewatch.common.near_names import near
from lineagewatch.common.times import to_datetime
from lineagewatch.rules.erasure.explain.advice import jobs_to_rerun, published_step, wording_of
from lineagewatch.rules.erasure.explain.copies import Copies, copies_of
from lineagewatch.rules.erasure.explain.paths import DataPath, paths_of
from lineagewatch.rules.erasure.explain.phrases import when
from lineagewatch.rules.erasure.explain.reasons import EXPLANATIONS
from lineagewatch.rules.erasure.explain.sentences import in_words
from lineagewatch.rules.erasure.explain.steps import Step, only_about, situation_of
from lineagewatch.rules.erasure.explain.verdicts import Explainer, Verdict
from lineagewatch.rules.erasure.model import (
    MOST_WITHOUT_UPSTREAM,
    OPEN_STATES,
    DatasetVerdict,
    ErasureReport,
    ErasureSummary,
    NextStep,
    OperatorNote,
    State,
)
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.rule import ErasureRule
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.inspected import commits_without_run
from lineagewatch.rules.erasure.solver.intervals import WORST
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.standing import status_of
from lineagewatch.rules.erasure.wording import Wording
from lineagewatch.rules.evidence import Evidence


def summary(rule: ErasureRule, request: Request) -> ErasureSummary:
    """Return the request without its verdicts, which is cheap, as of the rule's last judgement."""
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
        erased=list(request.named),
        first_deadline=to_datetime(request.first_deadline),
        timezone=rule.tracker.histories.policy.policy.timezone,
    )


def report(rule: ErasureRule, request: Request, now: int, without_upstream: list[str]) -> ErasureReport:
    histories, propagation = rule.tracker.histories, rule.tracker.propagation(request)
    copies = copies_of(propagation, histories, now)
    explainer = Explainer(propagation, histories, copies)
    verdicts = explainer.verdicts()
    paths = paths_of(propagation, histories, explainer.sources)
    paths.update((name, DataPath([name], 0)) for name in copies.missed)
    status = status_of(request.withdrawal is not None, copies.incomplete())
    steps = rule.tracker.remedies(situation_of(propagation, copies)).steps if status == "open" else ()
    publisher = _Publisher(histories, propagation, copies, steps, explainer.sources)
    roots = [name for name in request.named if len(paths[name].names) == 1]
    upstream = reachable(roots, histories.graph.upstream).difference(propagation.holds[WORST], copies.missed)
    profiles = histories.profiles
    return ErasureReport(
        **{**dict(summary(rule, request)), "status": status},
        datasets=[publisher.verdict(verdict, paths[verdict.dataset]) for verdict in verdicts],
        steps=[publisher.step(step) for step in steps],
        rerun=jobs_to_rerun(steps),
        operator_notes=[
            OperatorNote(
                action=command.action,
                by=command.by,
                time=to_datetime(command.time),
                reason=command.reason,
                datasets=list(command.datasets),
                at=_moment(command.at),
            )
            for command in request.commands
        ],
        first_seen_after_opening=_first_seen_after_opening(rule, propagation),
        sources_not_erased=sorted(
            name for name in upstream if not profiles[name].passes_nothing_on and profiles[name].gets_verdicts
        ),
        personal_without_upstream=without_upstream[:MOST_WITHOUT_UPSTREAM],
        personal_without_upstream_omitted=len(without_upstream[MOST_WITHOUT_UPSTREAM:]),
        wordings=publisher.wordings,
    )


def _moment(time: int | None) -> datetime | None:
    return None if time is None else to_datetime(time)


class _Publisher:
    def __init__(
        self,
        histories: Histories,
        propagation: Propagation,
        copies: Copies,
        steps: tuple[Step, ...],
        sources: dict[str, str],
    ) -> None:
        self._histories = histories
        self._propagation = propagation
        self._copies = copies
        self._sources = sources
        self.wordings: dict[str, Wording] = {}
        self._steps: dict[str, Step] = {}
        for step in steps:
            for name in step.other if step.task == "erase_source" else step.datasets:
                self._steps.setdefault(name, step)

    def step(self, step: Step) -> NextStep:
        wording = wording_of(step, self._propagation.request.id)
        published = published_step(step, wording)
        self.wordings[published.advice] = wording
        return published

    def verdict(self, verdict: Verdict, path: DataPath) -> DatasetVerdict:
        name, grounds, histories = verdict.dataset, verdict.grounds, self._histories
        explanation = EXPLANATIONS[grounds.reason]
        if grounds.reason == "legal_hold":
            explanation += f": {histories.profiles[name].settings.hold}"
        log, probes = histories.table_log(name), self._propagation.scope.probes.get(name)
        unreported = commits_without_run(log, histories.reported(name)) if log.commits else ()
        return DatasetVerdict(
            dataset=name,
            state=cast(State, verdict.state),
            reason=grounds.reason,
            explanation=explanation,
            evidence=Evidence.of(grounds.evidence),
            origin=grounds.origin,
            cleared_at=_moment(verdict.cleared_at),
            path=path.names,
            path_omitted=path.omitted,
            clears_at=_moment(self._copies.clears_at.get(name)) if verdict.state in OPEN_STATES else None,
            settled_by=self._settled_by(name, grounds.reason) if verdict.state == "unverified" else None,
            observed=grounds.observed,
            inspected_at=_moment(log.looks[-1].time) if log.looks else None,
            probed_at=_moment(probes[-1].end) if probes else None,
            rows_found=probes[-1].rows if probes else None,
            writes_without_lineage=sum(commit.time >= self._propagation.request.opened_at for commit in unreported),
            aliases=[alias for alias in histories.graph.aliases.names(name) if alias != name],
        )

    def _settled_by(self, name: str, reason: str) -> str | None:
        if (wording := self._settling(name, reason)) is None:
            return None
        text = in_words(wording)
        self.wordings[text] = wording
        return text

    def _settling(self, name: str, reason: str) -> Wording | None:
        source, step = self._sources.get(name), self._steps.get(name)
        if source and self._copies.holders.get(source) == "unverified" and (not step or step.task == "rerun"):
            return Wording(("settle_source",), {"source": source})
        if step is None:
            clears_at = self._copies.clears_at.get(name)
            return None if clears_at is None else Wording(("only_waits",), {"time": when(to_datetime(clears_at))})
        own = step if step.task == "erase_source" else only_about(step, name)
        wording = wording_of(own, self._propagation.request.id)
        if reason == "unknown_dataset" and (nearest := near(name, self._histories.graph.datasets() - {name})):
            return wording.followed_by("nearest_names", nearest=", ".join(nearest))
        return wording


def _first_seen_after_opening(rule: ErasureRule, propagation: Propagation) -> list[str]:
    histories, request = rule.tracker.histories, propagation.request
    passing = reachable(request.erased, histories.onward)
    found = []
    for name in passing.difference(propagation.holds[WORST]):
        profile, seen = histories.profiles[name], histories.graph.first_seen(name)
        if not profile.gets_verdicts or profile.passes_nothing_on or seen is None or seen.time < request.opened_at:
            continue
        firsts = [
            (history.timeline.starts[0], history.completed and history.mode in (Mode.REPLACE, Mode.VIEW, Mode.DROP))
            for history in histories.into(name)
        ]
        _, replaced = min(firsts, default=(0, False))
        if not replaced:
            found.append(name)
    return sorted(found)
