"""What the terminal, the pages and the reports all put in the same words."""

from lineagewatch.events.facts import ErasureAction

DECLARED: dict[ErasureAction, str] = {
    "open": "opened",
    "attest": "attested as erased",
    "retract": "attestation retracted",
    "extend": "extended",
    "withdraw": "withdrawn",
}
WITHDRAWN = (
    "The request was withdrawn. It raises no alert, whatever the verdicts say, "
    "and what operators declared under it clears nothing."
)
