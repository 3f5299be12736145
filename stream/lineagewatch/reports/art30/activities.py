"""The processing activities of a snapshot: its jobs, and what the policy lists that has no lineage."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from lineagewatch.common.times import SECOND, format_duration
from lineagewatch.policy import model as policy_model
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.reports.art30 import DISCLOSED, KEYRING_MEASURE
from lineagewatch.reports.model import Stated, all_stated, stated_or_none
from lineagewatch.reports.scope import Reason, dormant_jobs, reason
from lineagewatch.reports.snapshot.read import Row, Snapshot
from lineagewatch.reports.words import Words
from lineagewatch.rules.profiles import Origin
from lineagewatch_emit import valid_basis

SEARCH = "lineagewatch-emit search"

_FIELDS_BY_TAG = {
    "subject_type": "subjects",
    "data_category": "data_categories",
    "special_category": "special_categories",
    "residency": "residency",
    "retention": "retention",
}
_SINGLE = ("domain", "owner", "purpose", "legal_basis")
_RUNS = """
    SELECT job, count(*) AS total, count(*) FILTER (status = 'completed') AS completed,
           count(*) FILTER (status = 'failed') AS failed, count(*) FILTER (status = 'unfinished') AS unfinished,
           min(started_at) AS first, max(started_at) AS last
    FROM runs GROUP BY job
"""
_USES = """
    SELECT job, dataset, role, personal, legal_hold, expires_seconds,
           classified_by IS NULL AND NOT ("temporary" OR dropped OR ignored) AS unclassified,
           role = 'write' AND personal IS NOT FALSE AND type IS DISTINCT FROM 'VIEW'
               AND NOT ("temporary" OR dropped OR ignored) AS kept
    FROM job_datasets JOIN datasets ON name = dataset WHERE {exists} ORDER BY dataset
"""


class ActivityLimit(BaseModel):
    """A limit on the purpose of what a job reads, a change of residency, or a retention that was exceeded."""

    kind: Literal["purpose", "residency", "retention"]
    dataset: str
    allowed: list[str] = Field(description="The purposes, the data's own regions, or the period.")
    actual: str | None = Field(description="The job's purpose, or the region that it writes to.")
    breached: bool
    path: list[str] = Field(description="From where the limit was set to the dataset.")
    path_omitted: int = Field(description="How many datasets are left out after the first of `path`.")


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
    retention: list[Stated] = Field(description="Of the personal data that it keeps or, if it keeps none, of all.")
    without_retention: list[str] = Field([], description="The datasets in which it keeps such data with no period.")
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


class OutOfScope(BaseModel):
    job: str
    why: str
    personal_datasets: list[str] = Field(description="If there are any, the job belongs in the record.")
    unclassified: list[str]


def read_activities(snapshot: Snapshot, with_orchestrators: bool = False) -> list[Activity]:
    exists = "NOT phantom" if snapshot.manifest.format_version > 1 else "true"
    uses, runs = snapshot.grouped("job", _USES.format(exists=exists)), snapshot.grouped("job", _RUNS)
    tags, dormant = standing_tags(snapshot), dormant_jobs(snapshot)
    purposes = snapshot.grouped("job", "SELECT DISTINCT job, purpose FROM runs WHERE purpose IS NOT NULL ORDER BY 2")
    models = snapshot.grouped("job", "SELECT DISTINCT job, value FROM run_notes WHERE key = 'model_version' ORDER BY 2")
    limits = snapshot.grouped("job", "FROM limits ORDER BY ALL") if snapshot.has("limits") else {}
    activities = []
    for job in snapshot.rows("FROM jobs ORDER BY name"):
        name = job["name"]
        if name in uses or not job["is_parent"] or with_orchestrators:
            activity = _of_job(job, uses.get(name, []), tags)
            activity.runs, activity.dormant = Runs(**runs.get(name, [{}])[0]), name in dormant
            activity.limits = [ActivityLimit(**row) for row in limits.get(name, ())]
            activity.model_versions = all_stated((row["value"] for row in models.get(name, ())), "emitted")
            earlier = all_stated((row["purpose"] for row in purposes.get(name, ())), "emitted")
            activity.earlier_purposes = [purpose for purpose in earlier if purpose != activity.purpose]
            activities.append(activity)
    return activities + [_of_policy(listed, snapshot.policy) for listed in _listed(snapshot)]


def _listed(snapshot: Snapshot) -> list[policy_model.ActivitySettings]:
    """Return the policy's activities and, once a search has reported, the search with its keyring.

    An entry of the policy with that name gives its own values. They stay English here, since a sign-off covers them.
    """
    policy, stores = snapshot.policy, snapshot.optional_rows("stores")
    if not stores:
        return list(policy.activities)
    search = policy_model.ActivitySettings(
        name=SEARCH,
        purpose="erasure-verification",
        legal_basis="legal-obligation",
        owner=policy.erasure.owner or "",
        subjects=("erasure-requester",),
        data_categories=("contact", "identifier", "bank-account"),
        retention=(format_duration(policy.erasure.watch_for),),
        reads=tuple(row["store"] for row in stores if row["searched_at"]),
        writes=("keyring",),
        security_measures=(*(policy.security_measures or ()), KEYRING_MEASURE),
    )
    own = next((one.model_dump(exclude_defaults=True) for one in policy.activities if one.name == SEARCH), {})
    others = (one for one in policy.activities if one.name != SEARCH)
    return [*others, policy_model.ActivitySettings(**search.model_dump() | own)]


def standing_tags(snapshot: Snapshot) -> dict[str, list[Row]]:
    return snapshot.grouped("dataset", "SELECT DISTINCT dataset, key, value, origin FROM tags WHERE stands")


def categories(datasets: Iterable[str], tags: dict[str, list[Row]]) -> dict[str, list[Stated]]:
    """Merge the datasets' tags, by field of Activity. The value `none` gives way to any other."""
    found: dict[str, dict[str, Origin]] = {field: {} for field in _FIELDS_BY_TAG.values()}
    for dataset in datasets:
        for tag in tags.get(dataset, ()):
            field = _FIELDS_BY_TAG.get(tag["key"])
            if field and tag["value"] and found[field].get(tag["value"]) != "emitted":
                found[field][tag["value"]] = tag["origin"]
    return {
        field: [
            Stated(value=value, origin=origin)
            for value, origin in sorted(values.items())
            if value.lower() != "none" or len(values) == 1
        ]
        for field, values in found.items()
    }


def any_personal(parts: Iterable[bool | None]) -> bool | None:
    """Tell whether a whole is personal, given that of its parts. None means that it is not known."""
    answers = set(parts)
    return True if True in answers else False if answers == {False} else None


def _of_job(job: Row, uses: list[Row], tags: dict[str, list[Row]]) -> Activity:
    said = categories((use["dataset"] for use in uses), tags)
    kept, periods = [use for use in uses if use["kept"]], _periods(uses, tags)
    said["retention"] = _retention(kept or uses, tags)  # An input's period does not bind the job's own copy.
    personal = any_personal(use["personal"] for use in uses)
    if personal is not False:  # One dataset that is about nobody says nothing of the others.
        said["subjects"] = [value for value in said["subjects"] if value.value.lower() != "none"]
    return Activity(
        name=job["name"],
        job=job["name"],
        **{key: stated_or_none(job[key], job[f"{key}_origin"]) for key in _SINGLE},
        legal_basis_valid=job["legal_basis_valid"],
        personal=personal,
        **said,
        without_retention=sorted({use["dataset"] for use in kept} - {period.dataset for period in periods}),
        retention_by_dataset=periods,
        legal_holds=all_stated(
            sorted({f"{use['dataset']}: {use['legal_hold']}" for use in uses if use["legal_hold"]}), "asserted"
        ),
        reads=all_stated((use["dataset"] for use in uses if use["role"] == "read"), "emitted"),
        writes=all_stated((use["dataset"] for use in uses if use["role"] == "write"), "emitted"),
        unclassified=sorted({use["dataset"] for use in uses if use["unclassified"]}),
        judged_run=job["judged_run"],
        **_disclosure(job),
    )


def _retention(uses: list[Row], tags: dict[str, list[Row]]) -> list[Stated]:
    expiries = sorted({use["expires_seconds"] for use in uses} - {None})
    tagged = categories((use["dataset"] for use in uses), tags)["retention"]
    return tagged + all_stated((format_duration(seconds * SECOND) for seconds in expiries), "asserted")


def _periods(uses: list[Row], tags: dict[str, list[Row]]) -> list[StatedPeriod]:
    return [
        StatedPeriod(dataset=dataset, **dict(value))
        for dataset, use in {use["dataset"]: use for use in uses}.items()
        for value in _retention([use], tags)
    ]


def _of_policy(listed: policy_model.ActivitySettings, policy: policy_model.Policy) -> Activity:
    own, general = listed.model_dump(), policy.model_dump(include=set(DISCLOSED))
    own["legal_basis"] = valid_basis(listed.legal_basis) or listed.legal_basis
    return Activity(
        name=listed.name,
        job=None,
        **{key: stated_or_none(own[key], "asserted") for key in _SINGLE},
        legal_basis_valid=valid_basis(listed.legal_basis) is not None,
        personal=True,
        **{key: all_stated(own[key], "asserted") for key in (*_FIELDS_BY_TAG.values(), "reads", "writes")},
        **_disclosure({key: general[key] if own[key] is None else own[key] for key in DISCLOSED}),
    )


def _disclosure(row: Row) -> Row:
    said: Row = dict.fromkeys(DISCLOSED)
    for key in ("recipients", "security_measures"):
        if row[key] is not None:
            said[key] = all_stated(row[key], "asserted")
    if row["transfers"] is not None:
        said["transfers"] = [
            StatedTransfer(value=transfer["country"], origin="asserted", **transfer) for transfer in row["transfers"]
        ]
    return said


def purpose_reasons(activities: list[Activity], say: Words) -> list[Reason]:
    """List the purposes and legal bases that no run backs. An activity on no personal data needs neither."""
    needing = [activity for activity in activities if activity.personal is not False]
    no_purpose = (activity.name for activity in needing if not activity.purpose)
    no_basis = (activity.name for activity in needing if not activity.legal_basis_valid)
    asserted = (one.name for one in activities if one.job and any_asserted([one.purpose, one.legal_basis]))
    return [
        reason("no_purpose", say("Jobs or listed activities without a purpose"), no_purpose),
        reason("no_legal_basis", say("Jobs or listed activities without a valid legal basis"), no_basis),
        reason("asserted_purpose", say("Jobs whose purpose or legal basis only the policy gives"), asserted),
    ]


def any_asserted(*lists: Iterable[Stated | None]) -> bool:
    return any(value and value.origin != "emitted" for values in lists for value in values)


def read_out_of_scope(snapshot: Snapshot, activities: list[Activity], policy: PolicyIndex) -> list[OutOfScope]:
    personal = set(snapshot.values("SELECT name FROM datasets WHERE personal"))
    return [
        OutOfScope(
            job=activity.job,
            why=why,
            personal_datasets=sorted(personal & {dataset.value for dataset in (*activity.reads, *activity.writes)}),
            unclassified=activity.unclassified,
        )
        for activity in activities
        if activity.job and (why := policy.job(activity.job).out_of_scope)
    ]
