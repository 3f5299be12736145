"""Checks an operator's word on many requests at once."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.events.facts import ErasureCommand
from lineagewatch.queries.erasures import waiting_for
from lineagewatch.queries.source import QuerySource, in_turns
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.erasure.commands import ErasureDeclaration, OneLine, check_texts, checked
from lineagewatch.rules.erasure.standing import extension_counts

MAX_REQUESTS = 50_000
TOO_LATE = "Past the deadline, which an extension no longer moves"
_PROBLEMS_SHOWN = 10

BatchAction = Literal["attest", "confirm", "extend", "retract", "withdraw"]


class BatchDeclaration(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: BatchAction
    ids: list[OneLine] = Field([], max_length=MAX_REQUESTS)
    waiting_for: str | None = Field(
        None, description="In place of `ids`: every open request for which this dataset is stale or unverified."
    )
    by: OneLine
    reason: OneLine = Field(description="It is kept for good, so it must not name a data subject.")
    datasets: list[str] = Field(
        [], max_length=1000, description="For attest and retract. For attest, `waiting_for` by default."
    )
    at: str | None = Field(None, description="For attest: when they were erased. By default, now.")
    dry_run: bool = Field(False, description="Answer as usual, and record nothing.")


class SkippedRequest(BaseModel):
    id: str
    why: str


class BatchOutcome(BaseModel):
    action: BatchAction
    dry_run: bool
    recorded: list[str] = Field(description="The ids.")
    skipped: list[SkippedRequest] = Field(description="Those that wait for the dataset, but cannot take the action.")
    too_late: list[str] = Field(
        [], description="Those of `recorded` whose extension comes after the deadline, and moves nothing."
    )


def check_batch(said: BatchDeclaration, source: QuerySource, now: int) -> tuple[list[ErasureCommand], BatchOutcome]:
    """Return the commands for the facts log, and what they amount to. Nothing is recorded.

    Raise UserError if a request that was given by its id is refused, or if all that wait for the dataset are.
    """
    check_texts(by=said.by, reason=said.reason)
    ids = _chosen(said, source)
    datasets = said.datasets
    if said.action in ("attest", "confirm") and said.waiting_for and not datasets:
        datasets = [said.waiting_for]
    skipped: list[SkippedRequest] = []
    too_late: list[str] = []

    def command_for(engine: Engine, request_id: str) -> ErasureCommand | None:
        declaration = ErasureDeclaration(
            action=said.action, id=request_id, by=said.by, reason=said.reason, datasets=datasets, at=said.at
        )
        try:
            command = checked(declaration, engine.erasure_rule, now)
        except UserError as error:
            skipped.append(SkippedRequest(id=request_id, why=str(error)))
            if said.ids and len(skipped) > _PROBLEMS_SHOWN:  # No more would be shown.
                raise refusal([request.why for request in skipped]) from None
            return None
        request = engine.erasure_rule.request(request_id)
        if said.action == "extend" and request and not extension_counts(now, request.first_deadline):
            too_late.append(request_id)
        return command

    commands = in_turns(source, ids, command_for)
    if skipped and (said.ids or not commands):
        raise refusal([request.why for request in skipped])
    recorded = [command.id for command in commands]
    return commands, BatchOutcome(
        action=said.action, dry_run=said.dry_run, recorded=recorded, skipped=skipped, too_late=too_late
    )


def _chosen(said: BatchDeclaration, source: QuerySource) -> list[str]:
    if bool(said.ids) == bool(said.waiting_for):
        raise UserError("give either `ids` or `waiting_for`")
    if not said.waiting_for:
        return list(dict.fromkeys(said.ids))
    if said.action in ("retract", "withdraw"):
        raise UserError(f"`{said.action}` takes ids, not `waiting_for`")
    if not (basis := source.basis()).caught_up:
        raise Unavailable(f"the monitor is not caught up ({basis.waiting_for}), so it cannot tell which requests wait")
    return waiting_for(source, said.waiting_for)


def refusal(problems: list[str]) -> UserError:
    """Return the error that refuses a whole batch, with the first of its problems."""
    distinct = list(dict.fromkeys(problems))
    lines = distinct[:_PROBLEMS_SHOWN] + (["and more"] if len(distinct) > _PROBLEMS_SHOWN else [])
    return UserError("nothing was recorded:" + "".join(f"\n  {line}" for line in lines))
