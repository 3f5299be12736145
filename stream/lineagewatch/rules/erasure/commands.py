"""Checks an operator's word on an erasure before it goes into the log, where it stays for good."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from lineagewatch.common.errors import NotFound, UserError
from lineagewatch.common.near_names import unknown
from lineagewatch.common.schema_names import published_as
from lineagewatch.common.text import one_line
from lineagewatch.common.times import format_time, parse_moment
from lineagewatch.events.facts import ErasureAction, ErasureCommand
from lineagewatch.rules.declared import find_declared
from lineagewatch.rules.erasure.four_eyes import is_same_person, unconfirmed
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.rule import ErasureRule
from lineagewatch.rules.erasure.sources import required_sources, source_name

OneLine = Annotated[str, AfterValidator(lambda text: one_line(text).strip())]
_LONGEST = {"id": 200, "by": 200, "reason": 2000}


@published_as("Declaration")
class ErasureDeclaration(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: ErasureAction
    id: OneLine
    by: OneLine
    reason: OneLine = Field(description="It is kept for good, so it must not name the data subject.")
    datasets: list[str] = Field(
        [],
        max_length=1000,
        description="For open and attest: what was erased. For retract: what was attested in error. "
        "For confirm: only the attestations of these.",
    )
    at: str | None = Field(None, description="For open and attest: when they were erased. By default, now.")
    requested_at: str | None = Field(None, description="For open: when the data subject asked.")


def checked(said: ErasureDeclaration, rule: ErasureRule, now: int) -> ErasureCommand:
    """Return the command for the facts log. Raise UserError for what cannot be true, or would change nothing."""
    check_texts(id=said.id, by=said.by, reason=said.reason)
    request = rule.request(said.id)
    _check_standing(said, request, rule)
    if said.requested_at is not None and said.action != "open":
        raise UserError("only `open` takes the time of the request")
    if request and said.action == "confirm":
        return _confirmation(said, request, rule, now)
    if said.action in ("extend", "withdraw"):
        if said.datasets or said.at is not None:
            raise UserError(f"`{said.action}` takes neither datasets nor a time")
        return ErasureCommand(time=now, action=said.action, id=said.id, by=said.by, reason=said.reason)
    if request and said.action == "retract":
        return _retraction(said, request, rule, now)
    at = now if said.at is None else _past(said.at, "the time of the erasure", now)
    requested_at = None if said.requested_at is None else _past(said.requested_at, "the time of the request", now)
    if requested_at is not None and requested_at > at:
        raise UserError(f"the request ({format_time(requested_at)}) cannot come after the erasure ({format_time(at)})")
    if request and said.action == "attest" and at < request.opened_at:
        raise UserError(f"{format_time(at)} is before {said.id} was opened, at {format_time(request.opened_at)}")
    return ErasureCommand(
        time=now,
        action=said.action,
        id=said.id,
        by=said.by,
        reason=said.reason,
        datasets=_datasets(said, rule),
        at=at,
        requested_at=requested_at,
    )


def unknown_erasure(request_id: str) -> NotFound:
    """Return the error for an unknown id. It suggests none: a similar id is another person's request."""
    return unknown("erasure", request_id, ())


def check_texts(**texts: str) -> None:
    """Refuse an `id`, `by` or `reason` that is empty or too long."""
    for field, text in texts.items():
        if not text:
            raise UserError(f"`{field}` must not be empty")
        if len(text) > _LONGEST[field]:
            raise UserError(f"`{field}` is longer than {_LONGEST[field]:,} characters")


def _check_standing(said: ErasureDeclaration, request: Request | None, rule: ErasureRule) -> None:
    if said.action == "open":
        if request and request.withdrawal:
            # It would inherit the old opening and deadline, and the datasets that were named in error.
            raise UserError(f"{said.id} was withdrawn, and keeps what was said of it: open the request under a new id")
        if request and not request.awaits_erasure:
            raise UserError(f"{said.id} exists already: use `attest` to add a dataset that was erased")
    elif request is None:
        raise unknown_erasure(said.id)
    elif withdrawal := request.withdrawal:
        raise UserError(f"{said.id} was withdrawn by {withdrawal.by} at {format_time(withdrawal.time)}")
    elif said.action == "extend" and request.extension:
        raise UserError(
            f"{said.id} was already extended by {request.extension.by}, to {format_time(request.deadline)}: "
            "Art. 12(3) allows no more than two further months"
        )
    elif said.action == "extend" and rule.status(request) == "complete":
        raise UserError(f"{said.id} is complete, so its deadline can no longer be extended")
    elif said.action == "extend" and any(command.action == "extend" for command in request.commands):
        raise UserError(f"an extension of {said.id} is on record already: it came after the deadline, which stays")


def _retraction(said: ErasureDeclaration, request: Request, rule: ErasureRule, now: int) -> ErasureCommand:
    if said.at is not None:
        raise UserError("`retract` takes no time: it takes back every attestation of its datasets")
    datasets, standing = _datasets(said, rule), _standing_declarations(request, rule)
    for name in datasets:
        if ("attest", name) in standing:
            now = max(now, standing["attest", name])  # Another replica's clock may be ahead of this one's.
        elif ("open", name) in standing:
            raise UserError(f"{said.id} was opened for {name}: if that was a mistake, use `withdraw`")
        else:
            raise UserError(f"no attestation of {name} stands under {said.id}, so there is nothing to retract")
    return ErasureCommand(time=now, action="retract", id=said.id, by=said.by, reason=said.reason, datasets=datasets)


def _confirmation(said: ErasureDeclaration, request: Request, rule: ErasureRule, now: int) -> ErasureCommand:
    if said.at is not None:
        raise UserError("`confirm` takes no time: that of the attestation stands")
    if not rule.tracker.histories.policy.policy.four_eyes:
        raise UserError("the policy has no `four_eyes`, so attestations count without a confirmation")
    waiting = unconfirmed(request.commands, rule.graph)
    if said.datasets:
        named = set(_datasets(said, rule))
        waiting = [command for command in waiting if named.issuperset(map(rule.graph.resolve, command.datasets))]
    if not waiting:
        scope = " of just those datasets" if said.datasets else ""
        raise UserError(f"no attestation{scope} awaits a confirmation under {said.id}")
    if not (waiting := [command for command in waiting if not is_same_person(command.by, said.by)]):
        raise UserError(f"{said.by} made that attestation under {said.id}, so somebody else must confirm it")
    return ErasureCommand(
        time=max(now, waiting[-1].time),  # Another replica's clock may be ahead of this one's.
        action="confirm",
        id=said.id,
        by=said.by,
        reason=said.reason,
        datasets=tuple(sorted({name for command in waiting for name in command.datasets})),
        confirms=tuple(command.time for command in waiting),
    )


def _standing_declarations(request: Request, rule: ErasureRule) -> dict[tuple[ErasureAction, str], int]:
    """Return when each action was last declared of each dataset. What was taken back since is left out."""
    standing: dict[tuple[ErasureAction, str], int] = {}
    for command in request.commands:
        if command.action == "withdraw":
            standing.clear()
        for name in map(rule.graph.resolve, command.datasets):
            if command.action == "retract":
                standing.pop(("attest", name), None)
            else:
                standing[command.action, name] = command.time
    return standing


def _past(text: str, what: str, now: int) -> int:
    try:
        moment = parse_moment(text)
    except ValueError as error:
        raise UserError(f"{what}: {error}") from None
    if moment > now:
        raise UserError(f"{what}, {format_time(moment)}, is in the future (a time without a zone is UTC)")
    return moment


def _datasets(said: ErasureDeclaration, rule: ErasureRule) -> tuple[str, ...]:
    if not said.datasets:
        raise UserError(f"`{said.action}` needs at least one dataset")
    return tuple(sorted({dataset_named(written, rule) for written in said.datasets}))


def dataset_named(written: str, rule: ErasureRule) -> str:
    """Return the dataset that an event, an import or a required source names so. Raise NotFound for any other."""
    if name := rule.graph.find(written):
        return name
    if (name := source_name(written, rule.graph)) in required_sources(rule.tracker.histories):
        return name
    if declared := find_declared(written, rule.graph, rule.tracker.histories.policy):
        return declared
    raise unknown("dataset", written, rule.graph.datasets())
