"""Snapshots, and the records that an auditor asks for."""

from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING

from lineagewatch.reports.words import Language, Words

if TYPE_CHECKING:
    from lineagewatch.reports.model import Report
    from lineagewatch.reports.snapshot.read import Snapshot


class ReportName(StrEnum):
    # Each member is named after the module whose `build` makes it.
    ART30 = "art30"
    DOSSIER = "erasure"
    REQUESTS = "requests"
    DEPLOYER = "deployer"
    QUALITY = "quality"
    PROVENANCE = "provenance"
    REPRODUCIBILITY = "reproducibility"
    DRIFT = "drift"


def build_report(name: ReportName, snapshot: "Snapshot", language: Language, subject: str | None = None) -> "Report":
    """Build the named report. `subject` is the dossier's erasure id, or the dataset whose provenance is wanted."""
    if name is not ReportName.DOSSIER:
        snapshot.require_all_requests()
    module = name.name.lower() + (".report" if name in (ReportName.ART30, ReportName.DOSSIER) else "")
    build = import_module(f"{__name__}.{module}").build  # Only now, since it loads DuckDB.
    say = Words(language, snapshot.policy.timezone)
    report: Report = build(snapshot, say, *([] if subject is None else [subject]))
    return report
