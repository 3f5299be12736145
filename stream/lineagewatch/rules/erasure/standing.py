"""Where a request stands: its deadline, its status, and whether it is overdue. Nothing else works these out."""

from datetime import datetime, time
from typing import Literal
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from lineagewatch.common.times import from_datetime, to_datetime

ErasureStatus = Literal["open", "complete", "withdrawn"]


def deadline_of(received: int, extended: bool, timezone: str) -> int:
    """Return the deadline of Art. 12(3): a month after the request was received, or three with an extension.

    The period ends with its last day (Regulation 1182/71, Art. 3(2)(c)).
    """
    zone = ZoneInfo(timezone)
    last_day = to_datetime(received).astimezone(zone).date() + relativedelta(months=3 if extended else 1)
    return from_datetime(datetime.combine(last_day, time(23, 59, 59), zone))


def extension_counts(recorded_at: int, first_deadline: int) -> bool:
    """Tell whether an extension moves the deadline. Art. 12(3) wants it made within the first month."""
    return recorded_at <= first_deadline


def is_in_time(completed_at: int, deadline: int) -> bool:
    return completed_at <= deadline


def status_of(withdrawn: bool, has_open_copies: bool) -> ErasureStatus:
    if withdrawn:
        return "withdrawn"
    return "open" if has_open_copies else "complete"


def is_overdue(status: ErasureStatus, deadline: int, now: int) -> bool:
    return status == "open" and now >= deadline
