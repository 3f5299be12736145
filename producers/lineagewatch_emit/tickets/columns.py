"""Finds the columns of the id and of the date received, by their headings."""

import re
import unicodedata
from collections.abc import Sequence

HEADING_WITHIN = 50

Headings = Sequence[set[str]]
"""The headings that a column may have, folded. An earlier set is preferred to a later one."""


def _joined(things: str, endings: str) -> set[str]:
    return {thing + ending for thing in things.split() for ending in endings.split()}


_NUMBER = "id no nr number nummer key ref reference"
# A bare `id` comes last: beside a ticket's number, it may be the customer's.
ID_HEADINGS: Headings = (
    _joined("request erasure erasurerequest dsr dsar anfrage anfragen antrag antrags", _NUMBER) | {"issuekey"},
    _joined("ticket case issue vorgang vorgangs fall", _NUMBER) | {"ticket", "aktenzeichen", "vorgangsschlussel"},
    {"request", "case", "vorgang", "anfrage", "reference", "ref", "referenz", "key", "schlussel"},
    {"id", "number", "nummer"},
)
DATE_HEADINGS: Headings = (
    _joined("received requested", "at on date")
    | {"received", "requested", "datereceived", "daterequested", "requestdate", "requestreceived", "dateofreceipt"}
    | {"dateofrequest", "receiptdate", "eingang", "eingangsdatum", "eingangam", "eingegangen", "eingegangenam"}
    | {"antragsdatum", "anfragedatum", "erhaltenam"},
    _joined("created opened submitted", "at on date time")
    | {"created", "opened", "submitted", "datecreated", "dateopened", "datesubmitted", "datetimeopened"}
    | {"createdate", "creationdate", "erstellt", "erstelltam", "erstellungsdatum"},
    {"date", "datum"},
)


def folded(heading: str) -> str:
    """Spell a heading so that `Request ID`, `request_id` and `Request-ID (ticket)` are the same."""
    plain = unicodedata.normalize("NFKD", re.sub(r"\([^()]*\)", "", heading[:200]))
    return "".join(filter(str.isalnum, plain)).casefold()


def columns_headed(row: Sequence[str], usual: Headings, chosen: str | None) -> list[int]:
    """Return the places of the chosen heading in the row, or else of the likeliest of the usual ones."""
    if chosen and chosen.strip() in row:
        return [place for place, cell in enumerate(row) if cell == chosen.strip()]
    cells = [folded(cell) for cell in row]
    for headings in [{folded(chosen)}] if chosen else usual:
        if places := [place for place, cell in enumerate(cells) if cell and cell in headings]:
            return places
    return []
