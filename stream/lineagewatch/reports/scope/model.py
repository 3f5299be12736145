"""The part of every report's JSON that says what it covers."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel, Field

from lineagewatch.reports.moment import ReportMoment
from lineagewatch.rules.corrections.model import CorrectionNote
from lineagewatch.rules.evidence import Evidence

REPORT_VERSION = 1


class Reason(BaseModel):
    """Why a report does not stand on emitted evidence alone."""

    code: str
    text: str
    count: int
    subjects: list[str] = []


class ReportScope(BaseModel):
    as_of: datetime
    first_event: datetime | None
    last_event: datetime | None
    source: str
    log_position: int | None
    content_hash: str
    policy_hash: str
    events_accepted: int
    events_rejected: int
    events_left_out: int
    skipped_facets: dict[str, int]
    gaps: list[str]
    silent_domains: list[str]
    limits: list[str] = Field(description="What lineage cannot see.")
    emitted_only: bool
    reasons: list[Reason]
    events_implausible: int | None = Field(None, description="Null from a snapshot of format 1.")
    personal_without_upstream: list[str] | None = Field(
        None, description="Personal datasets that jobs write from no known input. Null from a snapshot of format 1."
    )
    runs_without_datasets: list[Evidence] = Field([], description="Runs of erasure jobs that opened no erasure.")
    moment: ReportMoment = ReportMoment()
    only_erasures: list[str] | None = Field(None, description="If set, the content hash covers no other erasures.")
    corrections: list[CorrectionNote] = Field([], description="What operators voided or unlinked.")


class ReportData(BaseModel):
    """The start of each report's JSON."""

    report: str
    version: int = REPORT_VERSION
    scope: ReportScope


def reason(code: str, text: str, subjects: Iterable[str]) -> Reason:
    listed = sorted(set(subjects))
    return Reason(code=code, text=text, count=len(listed), subjects=listed)
