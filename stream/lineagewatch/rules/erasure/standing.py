"""Where a request stands: its deadline, its status, and whether it is overdue. Nothing else works these out."""

from typing import Literal

from lineagewatch.common.times import add_months

ErasureStatus = Literal["open", "complete", "withdrawn"]


def deadline_of(received: int, extended: bool) -> int:
    """Return the deadline of Art. 12(3): a month after the request was received, or three with an extension."""
    return add_months(received, 3 if extended else 1)


def status_of(withdrawn: bool, has_open_copies: bool) -> ErasureStatus:
    if withdrawn:
        return "withdrawn"
    return "open" if has_open_copies else "complete"


def is_overdue(status: ErasureStatus, deadline: int, now: int) -> bool:
    return status == "open" and now >= deadline
