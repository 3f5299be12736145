"""Everything that is known about one erasure, in the form that `check`, the API and the exports publish."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, cast

from lineagewatch.common.text import near
from lineagewatch.common.times import local_time, to_datetime
from lineagewatch.events.facts import ErasureCommand
from lineagewatch.rules.erasure.clocks import NOT_DUE
from lineagewatch.rules.erasure.explain.advice import in_words, jobs_to_rerun, next_step
from lineagewatch.rules.erasure.explain.copies import Copies, Ending, copies_of
from lineagewatch.rules.erasure.explain.paths import DataPath, DataPaths
from lineagewatch.rules.erasure.explain.steps import Step, notice_steps, only_about, situation_of
from lineagewatch.rules.erasure.explain.verdicts import EXPLANATIONS, Explainer, Verdict
from lineagewatch.rules.erasure.model import (
    LACKS_EVENTS,
    MOST_WITHOUT_UPSTREAM,
    OPEN_STATES,
    DatasetVerdict,
    ErasureReport,
    ErasureSummary,
    NextStep,
    OperatorNote,
    RecipientNotice,
    SearchedStore,
    SearchMatch,
    Sentences,
    State,
)
from lineagewatch.rules.erasure.recipients import Notice
from lineagewatch.rules.erasure.requests import ErasureStatus, Request
from lineagewatch.rules.erasure.rule import owners_of
from lineagewatch.rules.erasure.searches import Found, StoreStanding
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.inspected import commits_without_run
from lineagewatch.rules.erasure.solver.intervals import WORST
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.tracker import Tracker
from lineagewatch.rules.evidence import Evidence


def summary(
    request: Request, status: ErasureStatus, ending: Ending | None, histories: Histories, now: int
) -> ErasureSummary:
    """Return the request without its verdicts, which is cheap."""
    first, (owner, _), clock = request.erasings[0], owners_of(request, histories), request.clock
    law = histories.policy.policy.known_laws[request.law]
    ending = ending if status in ("complete", "answered") else None
    decision = None if status in ("open", "withdrawn") else request.decision(now)
    ground = decision.command.ground if decision else ""
    holds = request.history.ruled("hold", "keep")
    return ErasureSummary(
        id=request.id,
        status=status,
        opened_at=to_datetime(request.opened_at),
        requested_at=None if request.requested_at is None else to_datetime(request.requested_at),
        deadline=to_datetime(request.deadline),
        extended=request.clock.extension is not None,
        opened_by=first.opened_by,
        origin=first.origin,
        evidence=Evidence.of(first.opening_evidence),
        owner=owner.name if owner else None,
        erased=list(request.named),
        first_deadline=to_datetime(request.clock.first_deadline),
        timezone=histories.policy.policy.timezone,
        assurance=ending.assurance if ending else None,
        kind=request.kind,
        asks_access=request.asks_access,
        awaits_answer=status != "withdrawn" and request.awaits_answer(now),
        answered_at=_moment(answer.at if (answer := request.answer(now)) else None),
        result="refused" if status == "refused" else ending.outcome if ending else None,
        ground=ground or None,
        ground_provision=law.cite(ground) or None,
        decided_at=_moment(
            (decision.command.at or decision.since) if decision else ending.decided_at if ending else None
        ),
        held_until=_moment(decision.until if decision and status == "held" else None),
        held_past_deadline=any(one.since and one.since <= clock.deadline < min(one.until or 0, now) for one in holds),
        overtaken=request.overtaken.command.action if request.overtaken and request.overtaken.lasts_at(now) else None,
        law=request.law,
        law_stated=request.history.stated(lambda one: one.law) == request.law,
        law_name=law.name,
        provision=law.cite(request.kind) or law.name,
        deadline_provision=law.cite("deadline") or law.name,
        extension_period=law.extension,
        legal_deadline=to_datetime(clock.legal_deadline),
        ticket_deadline=_moment(clock.ticket_deadline),
        missed_deadline=_moment(request.missed_deadline),
        identity_asked_at=_moment(clock.identity_asked),
        identity_given_at=_moment(clock.identity_given),
        identity_days=clock.identity_days,
        clock_stopped=clock.stopped,
        notified_at=_moment(ending.notified_at if ending else None),
        backups_until=_moment(ending.backups_until if ending else None),
    )


def note_of(command: ErasureCommand, request: Request | None) -> OperatorNote:
    is_redated = command.action == "correct" and command.requested_at
    return OperatorNote(
        action=command.action,
        by=command.by,
        time=to_datetime(command.time),
        reason=command.reason,
        datasets=list(command.datasets),
        at=_moment(command.at),
        verified=command.verified,
        awaits_confirmation=bool(request and request.history.awaits_second_person(command)),
        kind=command.kind or None,
        law=command.law or None,
        requested_at=_moment(command.requested_at),
        instead_of=_moment(request.first_dated if request and is_redated else None),
        due_at=_moment(None if command.due_at == NOT_DUE else command.due_at),
        not_due=command.due_at == NOT_DUE,
        ground=command.ground or None,
        until=_moment(command.until),
        wrong=list(command.wrong),
        confirmed=command.confirmed or None,
        recipients=list(command.recipients),
    )


def report(tracker: Tracker, request: Request, now: int, without_upstream: list[str]) -> ErasureReport:
    histories, propagation = tracker.histories, tracker.propagation(request)
    copies = copies_of(propagation, histories, now)
    explainer = Explainer(propagation, histories, copies)
    verdicts = explainer.verdicts()
    paths = DataPaths(propagation, histories, explainer.source_of)
    for name, copy in copies.declared.items():
        paths.add_declared(name, copy.source)
    status = request.status(now, copies.incomplete())
    steps = tuple(notice_steps(copies)) if status == "complete" else ()
    if status == "open" or (status != "withdrawn" and copies.awaits_answer):
        steps = tracker.remedies(situation_of(propagation, copies if status == "open" else copies.set_aside())).steps
    publisher = _Publisher(histories, propagation, copies, steps)
    surroundings, worst = tracker.surroundings, propagation.holds[WORST]
    unseen = copies.searched.unseen if copies.searched else copies.cleared(request.opened_at)
    return ErasureReport(
        **dict(summary(request, status, copies.ending(request.opened_at), histories, now)),
        datasets=[publisher.verdict(verdict, paths.to(verdict.dataset)) for verdict in verdicts],
        steps=[publisher.step(step) for step in steps],
        rerun=jobs_to_rerun(steps),
        operator_notes=[note_of(command, request) for command in request.history.commands],
        first_seen_after_opening=surroundings.first_seen_after(request.erased, request.opened_at, worst),
        sources_not_erased=surroundings.sources_not_erased(
            tuple(name for name in paths.roots if name in request.named), worst
        ),
        personal_without_upstream=without_upstream[:MOST_WITHOUT_UPSTREAM],
        personal_without_upstream_omitted=len(without_upstream[MOST_WITHOUT_UPSTREAM:]),
        notices=[_notice(notice) for notice in copies.notices],
        stores=[_store(store) for store in search.stores()] if (search := propagation.scope.search) else [],
        not_searched=sorted(copies.unsearched or unseen),
        wordings=publisher.wordings,
    )


def _notice(notice: Notice) -> RecipientNotice:
    sent, confirmed_at, waived = notice.told
    return RecipientNotice(
        recipient=notice.recipient,
        state=notice.state,
        through=list(notice.through),
        datasets=list(notice.datasets),
        sent_at=_moment(sent.at if sent else None),
        confirmed_at=_moment(confirmed_at),
        waived_because=waived.command.reason if waived else None,
    )


def _store(store: StoreStanding) -> SearchedStore:
    tried = max(store.tried, key=lambda one: one.end)
    problem = tried.failed or (LACKS_EVENTS if tried.serial > (store.last.serial if store.last else -1) else None)
    return SearchedStore(store=store.name, searched_at=_moment(store.last.end if store.last else None), problem=problem)


def _matches(finds: Iterable[Found]) -> list[SearchMatch]:
    matches = dict.fromkeys(match for found in finds for match in found.matches)
    return [SearchMatch(place=one.place, columns=list(one.columns), form=one.form, count=one.count) for one in matches]


def _moment(time: int | None) -> datetime | None:
    return None if time is None else to_datetime(time)


class _Publisher:
    def __init__(
        self,
        histories: Histories,
        propagation: Propagation,
        copies: Copies,
        steps: tuple[Step, ...],
    ) -> None:
        self._histories = histories
        self._propagation = propagation
        self._copies = copies
        self.wordings: dict[str, Sentences] = {}
        self._steps: dict[str, Step] = {}
        for step in steps:
            for name in step.holds_up:
                self._steps.setdefault(name, step)

    def step(self, step: Step) -> NextStep:
        published, wording = next_step(step, self._propagation.request.id, self._histories)
        self.wordings[published.advice] = wording
        return published

    def verdict(self, verdict: Verdict, path: DataPath) -> DatasetVerdict:
        name, grounds, histories = verdict.dataset, verdict.grounds, self._histories
        explanation = EXPLANATIONS[grounds.reason]
        if grounds.reason == "legal_hold":
            explanation += f": {histories.profiles[name].settings.hold}"
        log, probes = histories.table_log(name), self._propagation.scope.probes.get(name)
        unreported = commits_without_run(log, histories.reported(name)) if log.commits else ()
        backup = self._copies.backups.get(name)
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
            settled_by=self._settled_by(name, grounds.reason, path) if verdict.state == "unverified" else None,
            observed=grounds.observed,
            inspected_at=_moment(log.last),
            probed_at=_moment(probes[-1].end) if probes else None,
            rows_found=(self._propagation.scope.standing_rows(name) or probes[-1]).rows if probes else None,
            writes_without_lineage=sum(commit.time >= self._propagation.request.opened_at for commit in unreported),
            aliases=[alias for alias in histories.graph.aliases.names(name) if alias != name],
            backup_until=_moment(backup.until if backup else None),
            backup_checked_at=_moment(backup.checked_at if backup else None),
            **self._searched(name),
            **self._kept(name),
        )

    def _kept(self, name: str) -> dict[str, Any]:
        if not (ruling := self._copies.retained.get(name)):
            return {}
        law, ground = self._histories.policy.policy.known_laws[self._propagation.request.law], ruling.command.ground
        return {"ground": ground, "ground_provision": law.cite(ground) or None, "kept_until": _moment(ruling.until)}

    def _searched(self, name: str) -> dict[str, Any]:
        if not (search := self._propagation.scope.search) or not (searched := self._copies.searched):
            return {}
        look, doubt = search.last(name), searched.doubts.get(name)
        standing = (
            [] if name in searched.seen and not doubt else [one for one in search.found.get(name, ()) if not one.answer]
        )
        return {
            "searched_at": _moment(
                max([*(one.last_seen for one in standing), *([look.end] if look else [])], default=None)
            ),
            "matches": _matches(standing),
            "former_matches": _matches(one for one in search.found.get(name, ()) if one not in standing),
            "unread": list(doubt.details) if doubt and doubt.reason == "not_readable" else [],
            "search_can_tell": not (look and look.unsure),
        }

    def _settled_by(self, name: str, reason: str, path: DataPath) -> str | None:
        if (wording := self._settling(name, reason, path)) is None:
            return None
        text = in_words(wording)
        self.wordings[text] = wording
        return text

    def _settling(self, name: str, reason: str, path: DataPath) -> Sentences | None:
        source, step = path.names[-2] if len(path.names) > 1 else None, self._steps.get(name)
        if source and self._copies.holders.get(source) == "unverified" and (not step or step.task == "rerun"):
            return Sentences(("settle_source",), {"source": source})
        if step is None:
            if (clears_at := self._copies.clears_at.get(name)) is None:
                return None
            return Sentences(("only_waits",), {"time": local_time(clears_at, self._histories.policy.policy.timezone)})
        own = step if step.task == "erase_source" else only_about(step, name)
        _, wording = next_step(own, self._propagation.request.id, self._histories)
        if reason == "unknown_dataset" and (nearest := near(name, self._histories.graph.datasets() - {name})):
            return wording.followed_by("nearest_names", nearest=", ".join(nearest))
        return wording
