"""What every report says of itself: what it covers, and whether it stands on emitted evidence alone."""

from lineagewatch.reports.scope.model import REPORT_VERSION, Reason, ReportData, ReportScope, reason
from lineagewatch.reports.scope.page import assemble, scope_facts
from lineagewatch.reports.scope.read import dormant_jobs, read_scope

__all__ = [
    "REPORT_VERSION",
    "Reason",
    "ReportData",
    "ReportScope",
    "assemble",
    "dormant_jobs",
    "read_scope",
    "reason",
    "scope_facts",
]
