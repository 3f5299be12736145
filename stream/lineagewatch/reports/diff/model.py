"""One difference."""

from typing import Literal

from pydantic import BaseModel, Field

from lineagewatch.reports.art30.model import Activity
from lineagewatch.reports.model import Stated

DifferenceKind = Literal[
    "contradiction",
    "unknown_activity",
    "unlisted_activity",
    "unconfirmed",
    "new_activity",
    "vanished_activity",
    "stopped_activity",
    "changed",
    "lost_evidence",
    "purpose_not_emitted",
]

# The fields of Activity that are compared.
FIELDS = (
    *("purpose", "legal_basis", "subjects", "data_categories", "special_categories", "recipients", "transfers"),
    *("residency", "retention", "security_measures", "reads", "writes", "model_versions", "domain"),
)


class Difference(BaseModel):
    kind: DifferenceKind
    activity: str
    field: str | None = None
    old: list[Stated] = Field([], description="Against a register: what the register says.")
    new: list[Stated] = Field([], description="Against a register: what the record says.")
    owner: str | None = Field(None, description="The register row's, or else the activity's.")
    place: str | None = Field(None, description="The row or line of the register.")
    near: list[str] = Field([], description="Activities with a similar name.")


def values_of(activity: Activity, field: str) -> list[Stated]:
    """Return a field's values, or an empty list if nobody stated any. A stated "none" is a value."""
    said = getattr(activity, field)
    if said == [] and field in ("recipients", "transfers", "security_measures"):
        return [Stated(value="none", origin="asserted")]
    if field == "transfers":
        return [Stated(value=transfer.in_full, origin=transfer.origin) for transfer in said or ()]
    return [said] if isinstance(said, Stated) else list(said or ())


def owner_of(activity: Activity) -> str | None:
    return activity.owner.value if activity.owner else None
