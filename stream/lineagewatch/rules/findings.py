"""What the rules find. The alerts package puts these into words."""

from typing import Literal

from msgspec import Struct

from lineagewatch.rules.profiles import Owner
from lineagewatch.state.records import Sighting

Kind = Literal["unclassified_dataset", "dropped_purpose", "unpropagated_erasure"]
Severity = Literal["warning", "critical"]
Action = Literal["run_erasure", "erase_source", "rerun", "state_write_mode", "erase_in_place"]


class Unclassified(Struct, frozen=True, gc=False):
    dataset: str
    reason: Literal["never_classified", "classification_lost"]
    severity: Severity
    evidence: Sighting
    owner: Owner | None


class PurposeGap(Struct, frozen=True, gc=False):
    job: str
    reason: Literal["dropped", "never_declared", "legal_basis"]
    severity: Severity
    evidence: Sighting
    owner: Owner | None
    personal_dataset: str | None
    purpose: str  # the one that it has or, if dropped, had
    legal_basis: str  # as stated, valid or not


class Step(Struct, frozen=True, gc=False):
    """One thing to do about one dataset. `advice` says it in words."""

    action: Action
    dataset: str
    job: str | None
    advice: str


class Unpropagated(Struct, frozen=True, gc=False):
    erasure: str
    reason: Literal["stale", "unverified"]
    severity: Severity
    evidence: Sighting
    owner: Owner | None
    deadline: int
    overdue: bool
    erased: tuple[str, ...]
    datasets: tuple[tuple[str, str], ...]  # name, and stale or unverified; in dependency order
    steps: tuple[Step, ...]  # in dependency order


Finding = Unclassified | PurposeGap | Unpropagated
