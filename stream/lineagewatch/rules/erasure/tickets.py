"""What the ticket system has been told of a request, and whether that is how it stands."""

from msgspec.structs import replace

from lineagewatch.events.facts import TicketUpdate
from lineagewatch.rules.erasure.explain.copies import Ending
from lineagewatch.rules.erasure.requests import ErasureStatus, Request


def later_of(update: TicketUpdate, known: TicketUpdate | None) -> TicketUpdate:
    return known if known and (known.sequence, known.delivered) >= (update.sequence, update.delivered) else update


def said_by(update: TicketUpdate) -> str:
    return update.status or ("complete" if update.complete else "open")


def telling(
    update: TicketUpdate, request: Request, status: ErasureStatus, ending: Ending | None, now: int
) -> TicketUpdate:
    """Return the message as it would tell of a request that is not open."""
    decision, completed = request.decision(now), ending if status == "complete" else None
    return replace(
        update,
        complete=status == "complete",
        kind=request.kind,
        status=status,
        outcome=ending.outcome if ending else "",
        assurance=(ending.assurance if ending else None) or "",
        until=decision.until if decision and status == "held" else None,
        late=completed is not None and completed.at > request.deadline,
        backups_until=completed.backups_until if completed else None,
    )


def says_so(last: TicketUpdate, request: Request, status: ErasureStatus, ending: Ending | None, now: int) -> bool:
    if last.status:
        return last == telling(last, request, status, ending, now)
    # What an earlier release sent has no particulars on record, so only a correction since then shows a change.
    return said_by(last) == status and all((one.since or 0) <= last.time for one in request.history.ruled("correct"))


def is_told(last: TicketUpdate | None, request: Request, status: ErasureStatus, ending: Ending, now: int) -> bool:
    return last is not None and last.delivered and says_so(last, request, status, ending, now)
