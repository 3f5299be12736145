"""The reports that come from one snapshot, by name."""

from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING

from lineagewatch.reports.words import Language, Words

if TYPE_CHECKING:
    from lineagewatch.reports.model import Report
    from lineagewatch.reports.snapshot.read import Snapshot


class ReportName(StrEnum):
    """A member's name is that of its module, which has `build`."""

    ART30 = "art30"
    DOSSIER = "erasure"
    DEPLOYER = "deployer"
    QUALITY = "quality"
    PROVENANCE = "provenance"
    REPRODUCIBILITY = "reproducibility"


def build_report(name: ReportName, snapshot: "Snapshot", language: Language, subject: str | None = None) -> "Report":
    """`subject` is the dossier's erasure id, or the dataset whose provenance is wanted."""
    build = import_module(f"{__package__}.{name.name.lower()}").build
    report: Report = build(snapshot, Words(language), *([] if subject is None else [subject]))
    return report
