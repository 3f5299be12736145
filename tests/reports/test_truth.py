"""What holds for every report: each format and language says the same, in words and cells that suit it."""

import csv
import re
from datetime import datetime
from io import BytesIO, StringIO

import pytest
from openpyxl import load_workbook

from lineagewatch.reports import ReportName, diff, letters
from lineagewatch.reports.breach import report as breach
from lineagewatch.reports.model import Note
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.reports.render.pages import page_data
from lineagewatch.reports.words import Language, Words
from tests.reports import searched
from tests.reports import test_letters as decided
from tests.reports.support import report, snapshot_of
from tests.support.events import at, erase, rebuild

ENGLISH = re.compile(r"(?<![\w./-])([Tt]he|of|is|are|and|with|not|no|for|by|from|has|it|none|yes)(?![\w/-])")
QUOTED = re.compile("„.*?“")
DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d \S+)?")


THEIR_WORDS = re.compile(
    "|".join(re.escape(text) for text in (searched.ODD_COLUMN, *(one.reason for one in decided.COMMANDS)))
)


@pytest.fixture(scope="module")
def decided_shop():
    with snapshot_of(decided.EVENTS, decided.POLICY, 100, decided.COMMANDS, with_facts=True) as snapshot:
        yield snapshot


@pytest.fixture(scope="module", params=[*ReportName, "letters", "breach", "diff"])
def reports(request, shop, searched_shop, decided_shop):
    """One kind of report in German, of estates that have searches, backups, notices and each outcome."""
    name = request.param
    if name == "letters":
        replies = [letters.reply(decided_shop, Language.DE, one) for one in ("PART", "NO", "HELD", "WHO", "COPY")]
        return [*replies, letters.notice(decided_shop, Language.DE, "PART", "Mail GmbH")]
    if name == "diff":
        old, new = (diff.Side("x", report("art30", one, None, "de").data) for one in (shop, searched_shop))
        return [diff.build(old, new, Words(Language.DE))[0]]
    if name == "breach":
        return [breach.build(decided_shop, Language.DE, ["wh/people", "wh/list"], (at(0), at(40)))]
    subjects = {"erasure": "SELECT id FROM erasures", "provenance": "SELECT max(target) FROM edges"}
    return [
        report(name, snapshot, subject, "de")
        for snapshot in (shop, searched_shop, decided_shop)
        for subject in snapshot.values(subjects.get(name, "SELECT NULL"))
    ]


def texts(part):
    if isinstance(part, dict):
        return texts([value for key, value in part.items() if key not in ("svg", "kind", "tone")])
    if isinstance(part, list | tuple):
        return [text for inner in part for text in texts(inner)]
    return [THEIR_WORDS.sub("", part)] if isinstance(part, str) else []


def test_a_german_report_has_no_english_but_quotations_and_none_has_backticks(reports):
    said = {text for one in reports for text in texts(page_data(one))}
    assert [text for text in said if ENGLISH.search(QUOTED.sub("", text))] == []
    assert [text for text in said if "`" in text] == []


def test_a_csv_has_each_warning_on_each_row_and_ends_with_the_scope(reports):
    for one in reports:
        head, *rows = csv.reader(StringIO(render(one, ReportFormat.CSV).decode("utf-8-sig")), delimiter=";")
        notes = [block for section in one.sections for block in section.blocks if isinstance(block, Note)]
        warnings = [note.text for note in notes if note.tone in ("warn", "bad")]
        assert head[-2:] == ["Warnungen", one.say("Scope")]
        assert rows and {len(row) for row in rows} == {len(head)}
        assert [text for text in warnings for row in rows if text not in row[-2]] == []


def test_no_date_is_text_in_a_workbook(reports):
    for one in reports:
        book = load_workbook(BytesIO(render(one, ReportFormat.XLSX)))
        values = [value for sheet in book for row in sheet.values for value in row]
        assert [value for value in values if isinstance(value, str) and DATE.fullmatch(value)] == []


def test_a_workbook_has_dates_on_the_policys_clock_and_leaves_an_id_alone():
    events = [*rebuild("copy", 0, "people"), *erase("2026-03-02", 1, "people")]
    with snapshot_of(events, {"timezone": "Asia/Tokyo"}) as snapshot:
        dossier, register = report("erasure", snapshot, "2026-03-02"), report("requests", snapshot)
    overview = load_workbook(BytesIO(render(dossier, ReportFormat.XLSX)))["Overview"]
    opened = next(row[1] for row in overview if row[0].value == "Opened")
    assert f"{opened.value} JST" == dossier.say.when(dossier.data.erasure.opened_at)
    assert opened.number_format == 'yyyy-mm-dd hh:mm:ss "JST"'
    request_id, _, deadline, *_ = load_workbook(BytesIO(render(register, ReportFormat.XLSX)))["Requests"][2]
    assert (request_id.value, type(deadline.value), deadline.number_format) == ("2026-03-02", datetime, "yyyy-mm-dd")


def test_a_csv_has_the_warnings_of_the_scope(shop):
    row = next(csv.DictReader(StringIO(render(report("quality", shop), ReportFormat.CSV).decode("utf-8-sig"))))
    assert "Scope / Silent domains: payroll." in row["Warnings"]


def test_a_command_stands_in_quotation_marks(searched_shop):
    assert re.search(
        "“lineagewatch-emit search [^“]+”", " ".join(texts(page_data(report("erasure", searched_shop, "FOUND"))))
    )
