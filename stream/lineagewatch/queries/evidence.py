"""Answers what was corrected in the evidence, and where it has holes."""

from pydantic import Field

from lineagewatch.queries.question import Page, PagedQuestion
from lineagewatch.rules.evidence import (
    Hole,
    OperatorsWord,
    RecordedCorrection,
    WaitingCorrection,
    holes,
    recorded_corrections,
    waiting_corrections,
    word_of,
)
from lineagewatch.view import View


class EvidenceRecord(Page):
    corrections: list[RecordedCorrection] = Field(description="Every void and unlink, the reversed too. Not paged.")
    waiting: list[WaitingCorrection] = Field([], description="What awaits a second person. Not paged.")
    redactions: list[OperatorsWord] = Field([], description="Who had a text removed, when and why. Not paged.")
    holes: list[Hole] = Field(description="Gaps, then rejected events.")


class EvidenceQuestion(PagedQuestion[EvidenceRecord]):
    """What was voided or unlinked, what awaits a second person, and the rejects and gaps."""

    path = "/api/v1/evidence"

    def answer(self, view: View) -> EvidenceRecord:
        corrections, found = recorded_corrections(view.store), holes(view.store)
        waiting = waiting_corrections(view.store, view.policy.timezone)
        redactions = [word for word in map(word_of, view.store.corrections.redactor.redactions) if word]
        page, following = self.page(found, lambda hole: f"{hole.kind} {hole.time:%F %T.%f} {hole.id}")
        return EvidenceRecord(
            basis=view.basis,
            total=len(found),
            next=following,
            corrections=corrections,
            waiting=waiting,
            redactions=redactions,
            holes=page,
        )
