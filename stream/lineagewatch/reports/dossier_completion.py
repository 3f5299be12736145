"""When an erasure became complete, and whether that was in time."""

from datetime import datetime

from pydantic import BaseModel, Field

from lineagewatch.readable import when
from lineagewatch.reports.model import Cell, Note, dated, plain
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.report import DatasetVerdict, ErasureReport
from lineagewatch.rules.profiles import Origin


class Completion(BaseModel):
    at: datetime | None = Field(description="When the last copy was cleared. Null where no event dates that.")
    origin: Origin | None
    within_deadline: bool | None = Field(description="Null where it is undated, and the deadline has passed since.")


def completion_of(erasure: ErasureReport, as_of: datetime) -> Completion | None:
    if erasure.status != "complete":
        return None
    judged = {one.dataset for one in erasure.datasets}
    cleared = [one for one in erasure.datasets if one.state == "cleared"]
    last = max(cleared, key=lambda one: one.evidence.time, default=None)
    late = last is not None and last.evidence.time > erasure.deadline
    if last is None or any(_is_undated(one, judged) for one in cleared):
        return Completion(at=None, origin=None, within_deadline=as_of <= erasure.deadline or (False if late else None))
    return Completion(at=last.evidence.time, origin=last.origin, within_deadline=not late)


def _is_undated(verdict: DatasetVerdict, judged: set[str]) -> bool:
    """The evidence of these two shows the data going in. A view is dated by its input, if that has a verdict."""
    through_temporary = verdict.reason == "view_of_clear_input" and not judged.issuperset(verdict.path[-2:])
    return verdict.reason == "expired" or through_temporary


def completion_note(completion: Completion, as_of: datetime, say: Words) -> Note:
    if completion.within_deadline is None:
        return Note(say("No event dates the completion, so it may have come after the deadline."), "warn")
    time = when(completion.at) if completion.at else say("{time} at the latest", time=when(as_of))
    if completion.within_deadline:
        return Note(say("Completed within the deadline: {time}.", time=time), "good")
    return Note(say("Completed after the deadline: {time}.", time=time), "bad")


def completion_cell(completion: Completion, say: Words) -> Cell:
    return dated(completion.at, completion.origin) or plain(say("no event dates it"), tone="quiet")
