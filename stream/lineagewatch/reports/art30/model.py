"""One processing activity, as the record's JSON has it."""

from datetime import datetime

from pydantic import BaseModel, Field

from lineagewatch.reports.art30.limits import ActivityLimit
from lineagewatch.reports.model import Stated


class Runs(BaseModel):
    total: int = 0
    completed: int = 0
    failed: int = 0
    unfinished: int = 0
    first: datetime | None = None
    last: datetime | None = None


class StatedTransfer(Stated, frozen=True):
    """The value is the country."""

    recipient: str
    safeguards: str

    @property
    def in_full(self) -> str:
        return " · ".join(filter(None, (self.value, self.recipient, self.safeguards)))


class StatedPeriod(Stated, frozen=True):
    dataset: str


class Activity(BaseModel):
    """Null or an empty list means that nobody said. For the last three, an empty list says "none"."""

    name: str
    job: str | None = Field(description="Null for an activity that only the policy lists.")
    domain: Stated | None
    owner: Stated | None
    purpose: Stated | None
    legal_basis: Stated | None
    legal_basis_valid: bool
    earlier_purposes: list[Stated] = Field([], description="Other purposes that its runs have stated.")
    personal: bool | None = Field(description="Whether it touches personal data. Null where that is not known.")
    subjects: list[Stated]
    data_categories: list[Stated]
    special_categories: list[Stated]
    residency: list[Stated]
    retention: list[Stated]
    retention_by_dataset: list[StatedPeriod] = []
    legal_holds: list[Stated] = []
    limits: list[ActivityLimit] = []
    reads: list[Stated]
    writes: list[Stated]
    unclassified: list[str] = []
    model_versions: list[Stated] = []
    runs: Runs = Runs()
    judged_run: str | None = Field(None, description="The run that gave purpose and legal basis.")
    dormant: bool = False
    group: str | None = Field(None, description="The name of the group that the record for people has it in.")
    recipients: list[Stated] | None
    transfers: list[StatedTransfer] | None
    security_measures: list[Stated] | None
