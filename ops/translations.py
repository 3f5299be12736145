"""Brings the reports' gettext catalogs up to date with the source: `make translations`."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from babel.messages import Catalog
from babel.messages.pofile import read_po, write_po

from lineagewatch import reports
from lineagewatch.policy.laws import GROUNDS
from lineagewatch.queries.erasures import ErasureStatus
from lineagewatch.reports.art30 import KEYRING_MEASURE
from lineagewatch.reports.art30.cells import PERIOD_UNITS
from lineagewatch.reports.diff import KINDS
from lineagewatch.reports.dossier.copies import TONES
from lineagewatch.reports.dossier.outcome import ASKED, RESULTS
from lineagewatch.reports.dossier.recipients import NOTICE_STATES
from lineagewatch.reports.dossier.report import OPENED_BY
from lineagewatch.reports.dossier.searches import KEYS, PLACES
from lineagewatch.reports.dossier.steps import ACTIONS, TASKS
from lineagewatch.reports.requests import OUTCOMES
from lineagewatch.reports.scope import GAP_TEXTS
from lineagewatch.reports.words import CITED
from lineagewatch.rules.erasure.explain.advice import AND_LAST, AND_MORE, NO_JOB, SENTENCES
from lineagewatch.rules.erasure.explain.verdicts import EXPLANATIONS
from lineagewatch.rules.erasure.model import DECLARED, LACKS_EVENTS, LIMITS, WITHDRAWN, Assurance
from lineagewatch.rules.profiles import Origin
from lineagewatch_emit import LEGAL_BASES

REPORTS = Path(reports.__file__).parent
CATALOGS = sorted(REPORTS.glob("locale/*.po"))


def source_messages() -> set[str]:
    """Return every English text that a report may translate."""
    return {*_literals(), *_table_entries()}


def _literals() -> Iterator[str]:
    """Yield the text of each `say("...")`. Babel's extractor misses those within f-strings on Python 3.11."""
    for file in REPORTS.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Call(func, [ast.Constant(str(text)), *_]) if ast.unparse(func).endswith("say"):
                    yield text


def _table_entries() -> Iterator[str]:
    """Yield the texts that reach `say` through a variable. A new table of such texts needs a line here."""
    yield from (WITHDRAWN, *LIMITS, *LEGAL_BASES, *TONES, *get_args(Origin), *get_args(ErasureStatus))
    yield from (
        CITED,
        KEYRING_MEASURE,
        NO_JOB,
        AND_MORE,
        AND_LAST,
        *GAP_TEXTS,
        LACKS_EVENTS,
        *KEYS,
        *get_args(Assurance),
    )
    yield from ("completed", "unfinished")  # the runs in a provenance chain
    for table in (EXPLANATIONS, OPENED_BY, ACTIONS, TASKS, DECLARED, SENTENCES, PLACES, ASKED, RESULTS, GROUNDS):
        yield from table.values()
    for text, _ in (*KINDS.values(), *OUTCOMES.values(), *NOTICE_STATES.values()):
        yield text
    for singular_and_plural in PERIOD_UNITS.values():
        yield from singular_and_plural


def update(path: Path) -> list[str]:
    """Add new texts to the catalog and drop the unused ones. Return those that lack a translation."""
    with path.open("rb") as file:
        catalog = read_po(file, abort_invalid=True)
    template = Catalog()
    for text in sorted(source_messages()):  # Sorted, so that two branches seldom add to the same place.
        template.add(text)
    catalog.update(template, no_fuzzy_matching=True, update_creation_date=False)
    with path.open("wb") as file:
        write_po(file, catalog, width=120, ignore_obsolete=True)
    return [str(message.id) for message in catalog if message.id and not message.string]


if __name__ == "__main__":
    for path in CATALOGS:
        for text in update(path):
            print(f"{path}: translate {text!r}")
