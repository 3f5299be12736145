"""A report's main table as CSV."""

import csv
import re
from io import StringIO

from lineagewatch.reports.model import Report
from lineagewatch.reports.render.grid import flattened, lines
from lineagewatch.reports.words import Language

# Also after a separator, since a spreadsheet that expects another one would start a cell there.
_FORMULA = re.compile(r"(^|[;,])(?=\s*[=+\-@])", re.MULTILINE)


def render(report: Report) -> bytes:
    """Write CSV that Excel opens on a double click: with a byte order mark and, in German, with semicolons."""
    table = next(table for table in report.tables() if table.main)
    head, rows = flattened(table, report.say)
    text = StringIO()
    writer = csv.writer(text, delimiter=";" if report.say.language is Language.DE else ",")
    writer.writerow([*head, *(heading for heading, _ in report.on_each_row), report.say("Scope")])
    for row in rows or [[[]] * len(head)]:
        texts = [*map(lines, row), *(value for _, value in report.on_each_row)]
        writer.writerow([*(_FORMULA.sub(r"\1'", value) for value in texts), report.scope_line])
    return text.getvalue().encode("utf-8-sig")
