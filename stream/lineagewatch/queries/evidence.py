"""Answers what was corrected in the evidence, and where it has holes. It also puts a correction on record."""

from typing import ClassVar

from msgspec.structs import replace
from pydantic import BaseModel, Field

from lineagewatch.common.errors import NotYetJudged, Unavailable
from lineagewatch.common.times import wall_clock
from lineagewatch.queries.monitor import Monitor
from lineagewatch.queries.question import Page, PagedQuestion
from lineagewatch.queries.source import Freshness, QuerySource
from lineagewatch.rules.corrections.commands import CorrectionRequest, checked_correction
from lineagewatch.rules.corrections.model import CorrectionNote, Hole, OperatorsWord, correction_notes, holes, word_of


class EvidenceRecord(Page):
    corrections: list[CorrectionNote] = Field(description="Every void and unlink, the reversed too. Not paged.")
    redactions: list[OperatorsWord] = Field([], description="Who had a text removed, when and why. Not paged.")
    holes: list[Hole] = Field(description="Gaps, then rejected events.")


class EvidenceQuestion(PagedQuestion[EvidenceRecord]):
    path: ClassVar[str] = "/api/v1/evidence"

    def answer(self, source: QuerySource, freshness: Freshness) -> EvidenceRecord:
        with source.reading() as engine:
            corrections, found = correction_notes(engine.store, with_reversed=True), holes(engine.store)
            redactions = [word for word in map(word_of, engine.store.corrections.redactor.redactions) if word]
        page, following = self.page(found, lambda hole: f"{hole.kind} {hole.time:%F %T.%f} {hole.id}")
        return EvidenceRecord(
            basis=freshness,
            total=len(found),
            next=following,
            corrections=corrections,
            redactions=redactions,
            holes=page,
        )


class CorrectionReceipt(BaseModel):
    id: str = Field(description="By which it can be reversed.")
    applied: bool = Field(description="If false, it is on record, and this monitor is still rebuilding its store.")
    corrections: list[CorrectionNote] = Field(description="Once applied: the voids and unlinks made or reversed.")


def correct(monitor: Monitor, request: CorrectionRequest, verified: bool = False) -> CorrectionReceipt:
    """Check a correction, put it on record, and wait a while for the monitor to apply it."""
    with monitor.reading() as engine:
        correction = replace(checked_correction(request, engine.graph, wall_clock()), verified=verified)
    pending = CorrectionReceipt(id=correction.id, applied=False, corrections=[])
    try:
        monitor.record(correction)
    except NotYetJudged:
        return pending
    try:
        with monitor.reading() as engine:
            notes = correction_notes(engine.store, with_reversed=True)
    except Unavailable:  # Somebody else's correction has begun another rebuild.
        return pending
    concerned = [note for note in notes if note.id in (correction.id, *correction.targets)]
    return CorrectionReceipt(id=correction.id, applied=True, corrections=concerned)
