"""A report as one HTML file, with no script and nothing to fetch."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from lineagewatch.reports.model import Report
from lineagewatch.reports.render.pages import page_data


def render(report: Report) -> bytes:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.render(page_data(report)).encode()
