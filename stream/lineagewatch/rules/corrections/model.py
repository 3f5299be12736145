"""Describes the corrections and the holes in the evidence, as they are published."""

from datetime import datetime
from hashlib import blake2b
from typing import Literal

from pydantic import BaseModel, Field

from lineagewatch.common.times import format_time, to_datetime
from lineagewatch.events.facts import Correction
from lineagewatch.state.store import Store


class OperatorsWord(BaseModel):
    """Who said so, when and why."""

    id: str
    time: datetime
    by: str
    reason: str
    verified: bool = Field(False, description="A named token or a trusted proxy gave `by`. If false, it was typed.")


class CorrectionNote(OperatorsWord):
    """A void or an unlink."""

    action: Literal["void", "unlink"]
    what: str = Field(description="What it covers, in words.")
    job: str | None
    run: str | None
    datasets: list[str] = Field(description="The two ends of a link, or the dataset whose DatasetEvents are void.")
    since: datetime | None
    until: datetime | None
    events: int = Field(description="How many events it keeps out. An unlink keeps out none, only their link.")
    reversal: OperatorsWord | None = None


class Hole(BaseModel):
    """A rejected event, or a stretch of events that were never read."""

    id: str
    kind: Literal["reject", "gap"]
    time: datetime
    description: str
    settled: OperatorsWord | None = Field(description="The word that it was dealt with.")


def word_of(correction: Correction | None) -> OperatorsWord | None:
    return None if correction is None else _word(correction)


def _word(correction: Correction) -> OperatorsWord:
    return OperatorsWord(
        id=correction.id,
        time=to_datetime(correction.time),
        by=correction.by,
        reason=correction.reason,
        verified=correction.verified,
    )


def correction_notes(store: Store, with_reversed: bool = False) -> list[CorrectionNote]:
    """Return the standing voids and unlinks, oldest first."""
    corrections = store.corrections
    return [
        CorrectionNote(
            **dict(_word(correction)),
            action=correction.action,
            what=described(correction),
            job=correction.job or None,
            run=_only_run(correction),
            datasets=list(correction.datasets),
            since=None if correction.since is None else to_datetime(correction.since),
            until=None if correction.until is None else to_datetime(correction.until),
            events=store.totals.voided.get(correction.id, 0),
            reversal=word_of(corrections.reversals.get(correction.id)),
        )
        for correction in (corrections.on_record.values() if with_reversed else corrections.standing)
        if correction.action == "void" or correction.action == "unlink"
    ]


def _only_run(correction: Correction) -> str | None:
    return correction.runs[0] if correction.runs and correction.until is None else None


def described(correction: Correction) -> str:
    """Say what a void or an unlink covers."""
    if correction.action == "unlink":
        return f"the link between {' and '.join(correction.datasets)}"
    if correction.until is None:
        return f"run {_only_run(correction)} of {correction.job}"
    events = f"the events of {correction.job}" if correction.job else f"the DatasetEvents of {correction.datasets[0]}"
    since = "up" if correction.since is None else f"from {format_time(correction.since)}"
    return f"{events} {since} to {format_time(correction.until)}"


def short_id(hole: str) -> str:
    """Return an id that a person can type, for a rejection's place or a gap's id."""
    return blake2b(hole.encode(), digest_size=6).hexdigest()


def holes(store: Store) -> list[Hole]:
    """Return the gaps, and then the rejected events that nobody has sent again."""
    settled = store.corrections.settled
    gaps = [
        Hole(
            id=short_id(gap.id),
            kind="gap",
            time=to_datetime(gap.time),
            description=gap.description,
            settled=word_of(settled.get(gap.id)),
        )
        for gap in store.gaps()
    ]
    rejects = [
        Hole(
            id=short_id(rejection.place),
            kind="reject",
            time=to_datetime(rejection.time),
            description=": ".join(filter(None, (rejection.place, rejection.field, rejection.reason))),
            settled=word_of(settled.get(rejection.place)),
        )
        for rejection in store.rejections()
    ]
    return gaps + rejects
