"""Works out what an operator's command would do to its request, with the rules themselves, and records nothing."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from lineagewatch.common.times import to_datetime
from lineagewatch.events.facts import ErasureCommand
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.erasure.explain.copies import copies_of
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.standing import ErasureStatus, status_of


@dataclass(frozen=True)
class RequestStanding:
    status: ErasureStatus
    deadline: datetime  # in the policy's zone
    open_copies: dict[str, str]  # stale or unverified, by dataset


@dataclass(frozen=True)
class CommandEffect:
    """A request before and after a command. None means that there is no such request."""

    id: str
    before: RequestStanding | None
    after: RequestStanding | None


def effect_of(engine: Engine, command: ErasureCommand) -> CommandEffect:
    tracker, now = engine.erasure_rule.tracker, max(engine.now, command.time)

    def standing(propagation: Propagation | None) -> RequestStanding | None:
        if propagation is None:
            return None
        request, copies = propagation.request, copies_of(propagation, tracker.histories, now)
        status = status_of(request.withdrawal is not None, copies.incomplete())
        deadline = to_datetime(request.deadline).astimezone(ZoneInfo(engine.policy.timezone))
        return RequestStanding(status, deadline, copies.open())

    request = tracker.request(command.id)
    before = standing(tracker.propagation(request) if request else None)
    return CommandEffect(command.id, before, standing(tracker.supposing(command)))
