"""When an erasure became complete, and whether that was in time."""

from datetime import datetime

from pydantic import BaseModel, Field

from lineagewatch.common.times import from_datetime
from lineagewatch.reports.model import Note
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.explain.phrases import when
from lineagewatch.rules.erasure.model import ErasureReport, ErasureSummary
from lineagewatch.rules.erasure.standing import is_in_time
from lineagewatch.rules.profiles import Origin


class Completion(BaseModel):
    at: datetime = Field(description="When the last copy was cleared or, if all are exempt, the opening.")
    origin: Origin
    within_deadline: bool


def completion_of(erasure: ErasureReport) -> Completion | None:
    return completion_from(erasure, [(one.cleared_at, one.origin) for one in erasure.datasets if one.cleared_at])


def completion_from(erasure: ErasureSummary, clearings: list[tuple[datetime, Origin]]) -> Completion | None:
    """Return the completion, given when each copy was cleared and on whose word."""
    if erasure.status != "complete":
        return None
    at, origin = max(clearings, key=lambda one: one[0], default=(erasure.opened_at, erasure.origin))
    in_time = is_in_time(from_datetime(at), from_datetime(erasure.deadline))
    return Completion(at=at, origin=origin, within_deadline=in_time)


def completion_note(completion: Completion, say: Words) -> Note:
    if completion.within_deadline:
        return Note(say("Completed within the deadline: {time}.", time=when(completion.at)), "good")
    return Note(say("Completed after the deadline: {time}.", time=when(completion.at)), "bad")
