"""A report as PDF, set by Typst. The text reaches it as JSON, so none of it is read as markup."""

import json
from importlib.resources import as_file, files

import typst

from lineagewatch.reports.model import Report
from lineagewatch.reports.render.pages import page_data


def render(report: Report) -> bytes:
    with as_file(files(__package__).joinpath("report.typ")) as template:
        return typst.compile(template, sys_inputs={"report": json.dumps(page_data(report))})
