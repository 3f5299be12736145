"""Writes an answer: the package for the person, and apart from it the page for the reviewer."""

import csv
import json
import re
from collections import Counter
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from jinja2 import Environment, PackageLoader, StrictUndefined

from lineagewatch_emit.access.answers import OBSTACLES, Answer, Portion
from lineagewatch_emit.access.record import Activity, Stated
from lineagewatch_emit.access.rows import FoundRow, text_of
from lineagewatch_emit.access.words import Words
from lineagewatch_emit.searching.config import Config
from lineagewatch_emit.searching.vocabulary import is_a_secret
from lineagewatch_emit.spool import write_privately

Data = dict[str, Any]

# Also after a separator, since a spreadsheet that expects another one would start a cell there.
_FORMULA = re.compile(r"(^|[;,\t])(?=\s*[=+\-@])", re.MULTILINE)
_PAGES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def check_folder(given: str, config: Config) -> Path:
    """Make the folder, before a long search is done in vain."""
    folder = Path(given)
    for store, _ in config.locations():
        if folder.resolve().is_relative_to(Path(store.removeprefix("file://")).resolve()):
            raise ValueError(f"--out is within the store {store}, which would keep a copy of the data: choose another")
    try:
        for own in (folder, folder / "hand-over", folder / "review"):
            own.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {error.filename}: {error.strerror}") from None
    return folder


def write(answer: Answer, folder: Path, language: str) -> tuple[Path | None, Path]:
    """Return the package, unless something stands in its way, and the review."""
    say, name, data = Words(language), quote(answer.request, safe=""), _data(answer)
    package, review = folder / "hand-over" / f"{name}.zip", folder / "review" / f"{name}.html"
    page = _page(
        "review.html", say, answer=answer, data=data, obstacles=OBSTACLES, tally=_tally, is_a_secret=is_a_secret
    )
    try:
        package.unlink(missing_ok=True)  # An earlier one must not pass for the answer.
        write_privately(review, page)
        if not answer.obstacle:
            write_privately(package, _zipped(data, answer, say))
    except OSError as error:
        raise ValueError(f"cannot write into {folder}: {error.strerror}") from None
    return None if answer.obstacle else package, review


def _data(answer: Answer) -> Data:
    """Give all that the person gets, as `data.json` has it. Nothing else enters a package."""
    groups: dict[str, list[Activity]] = {}
    # A table that the reviewer keeps back must not show through its purpose.
    told = (own for own in answer.portions if not any(row.doubt == "chosen" for row in own.doubted))
    for activity in (activity for portion in told for activity in portion.activities):
        groups.setdefault(_title(activity), []).append(activity)
    filled, controller = [own for own in answer.portions if own.own], answer.record.controller
    return {
        "request": answer.request,
        "made_at": answer.made_at.isoformat(timespec="seconds"),
        "controller": {own: _value(getattr(controller, own)) for own in controller.__struct_fields__},
        "not_covered": [{"name": label, "why": why} for why, label in dict.fromkeys(own[:2] for own in answer.gaps)],
        "held_back": {"rows": answer.to_review, "cells": answer.withheld},
        "activities": [_activity(title, groups[title]) for title in sorted(groups, key=lambda own: (not own, own))],
        "tables": [_table(number, own) for number, own in enumerate(filled, 1)],
    }


def _title(activity: Activity) -> str:
    is_named = activity.purpose or not activity.job
    return (activity.group or _value(activity.purpose) or activity.name) if is_named else ""


def _value(stated: Stated | None) -> str | None:
    return stated.value if stated else None


def _activity(title: str, members: list[Activity]) -> Data:
    """Join the jobs of one activity. `not_stated` has the items that any of them lacks."""
    items: dict[str, list[list[Stated] | None]] = {
        "purposes": [[own.purpose] if own.purpose else None for own in members],
        "legal_bases": [[own.legal_basis] if own.legal_basis else None for own in members],
        "categories": [[*own.data_categories, *own.special_categories] or None for own in members],
        "recipients": [own.recipients for own in members],
        "transfers": [own.transfers for own in members],
    }
    joined: Data = {"name": title or None, "not_stated": [item for item, lists in items.items() if None in lists]}
    for item, lists in items.items():
        values = (own for values in lists for own in values or () if own.value.lower() != "none")
        joined[item] = sorted({" · ".join(filter(None, (own.value, own.recipient, own.safeguards))) for own in values})
    return joined


def _table(number: int, portion: Portion) -> Data:
    def row(own: FoundRow) -> Data:
        values = {column: None if column in own.withheld else value for column, value in own.cells.items()}
        return {"is_current": own.place == "rows", "values": values, "withheld": list(own.withheld)}

    return {
        "name": portion.label,
        "file": f"tables/{number:02}-{re.sub(r'[^A-Za-z0-9_]+', '-', portion.label)[:60]}.csv",
        "activities": sorted(set(filter(None, map(_title, portion.activities)))),
        "retention": portion.retention,
        "legal_holds": portion.holds,
        # A column that is empty for the person may be named after somebody else, as in a table with one for each.
        "columns": (columns := _filled(portion.own)),
        "rows": [
            one | {"values": {name: one["values"].get(name) for name in columns}} for one in map(row, portion.own)
        ],
    }


def _filled(rows: list[FoundRow]) -> list[str]:
    columns = dict.fromkeys(column for row in rows for column in row.cells)
    return [column for column in columns if any(row.cells.get(column) not in (None, "") for row in rows)]


def _tally(portion: Portion) -> Counter[tuple[str, str, str]]:
    return Counter((name, why, text_of(row.cells[name])) for row in portion.own for name, why in row.withheld.items())


def _page(template: str, say: Words, **values: object) -> bytes:
    return _PAGES.get_template(template).render(say=say, text_of=text_of, filled=_filled, **values).encode()


def _zipped(data: Data, answer: Answer, say: Words) -> bytes:
    files = {"index.html": _page("index.html", say, data=data)}
    files |= {table["file"]: _csv(table, say) for table in data["tables"]}
    files["data.json"] = json.dumps(data, ensure_ascii=False, indent=1).encode()
    with ZipFile(content := BytesIO(), "w") as archive:
        for name, own in files.items():
            member = ZipInfo(name, answer.made_at.timetuple()[:6])
            member.external_attr = 0o100600 << 16
            archive.writestr(member, own, ZIP_DEFLATED)
    return content.getvalue()


def _csv(table: Data, say: Words) -> bytes:
    def guarded(value: object) -> str:
        text = text_of(value)
        return text if re.fullmatch(r"-[0-9]+(\.[0-9]+)?", text) else _FORMULA.sub(r"\1'", text)

    lines = csv.writer(text := StringIO(), delimiter=";" if say.language == "de" else ",")
    has_old = not all(row["is_current"] for row in table["rows"])
    lines.writerow([*map(guarded, table["columns"]), *[say("Version")] * has_old])
    for row in table["rows"]:
        cells = (say("[withheld]") if name in row["withheld"] else own for name, own in row["values"].items())
        lines.writerow([*map(guarded, cells), *[say("current" if row["is_current"] else "earlier")] * has_old])
    return text.getvalue().encode("utf-8-sig")
