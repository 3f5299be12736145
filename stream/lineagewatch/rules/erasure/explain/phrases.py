"""What the terminal, the pages and the reports all put in the same words."""

from datetime import datetime

from lineagewatch.events.facts import ErasureAction
from lineagewatch.rules.erasure.model import DatasetVerdict

DECLARED: dict[ErasureAction, str] = {
    "open": "opened",
    "attest": "attested as erased",
    "retract": "attestation retracted",
    "extend": "extended",
    "withdraw": "withdrawn",
    "confirm": "confirmed by a second person",
}
WITHDRAWN = (
    "The request was withdrawn. It raises no alert, whatever the verdicts say, "
    "and what operators declared under it clears nothing."
)


def when(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def path_of(verdict: DatasetVerdict, arrow: str, gap: str) -> str:
    """Word how the data got into a copy, with `gap` for what is left out. An erased dataset has no path."""
    first, *rest = verdict.path
    if not rest:
        return ""
    return arrow.join([first, gap, *rest] if verdict.path_omitted else verdict.path)
