"""A report's data, for programs."""

from lineagewatch.reports.model import Report


def render(report: Report) -> bytes:
    return report.data.model_dump_json(indent=2).encode() + b"\n"
