"""What a deployer under the AI Act needs to show: which models ran, why, and on what."""

from dataclasses import replace
from datetime import datetime
from functools import cache

from pydantic import BaseModel, Field

from lineagewatch.policy.model import Policy
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.reports.art30.activities import (
    Activity,
    any_asserted,
    categories,
    purpose_reasons,
    read_activities,
    standing_tags,
)
from lineagewatch.reports.art30.cells import basis_cell, required
from lineagewatch.reports.model import (
    Cell,
    Report,
    Section,
    Stated,
    Table,
    Value,
    all_stated,
    count,
    dated,
    period,
    plain,
    stated,
    stated_or_none,
)
from lineagewatch.reports.scope import ReportData, assemble, read_scope, reason
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words
from lineagewatch_emit import valid_basis

_RUNS_WITH_MODELS = """
    WITH noted AS (SELECT job, run AS id, value AS version FROM run_notes WHERE key = 'model_version'),
         used AS (FROM runs LEFT JOIN noted USING (job, id) WHERE job IN (SELECT job FROM noted))
"""
_MODELS = f"""{_RUNS_WITH_MODELS}
    SELECT job, version, count(*) AS runs, min(started_at) AS first_run, max(started_at) AS last_run
    FROM used GROUP BY ALL ORDER BY job, first_run, version
"""
_INPUTS = f"{_RUNS_WITH_MODELS} SELECT DISTINCT job, version, unnest(reads) AS dataset FROM used ORDER BY dataset"
# Runs are told apart by the policy that was in force: `era` counts those that had been put on record.
_PURPOSES = f"""{_RUNS_WITH_MODELS}
    SELECT job, version, purpose, legal_basis, era, count(*) AS runs,
           min(started_at) AS first_run, max(started_at) AS last_run
    FROM used ASOF LEFT JOIN ({{eras}}) ON started_at >= since
    WHERE version IS NOT NULL GROUP BY ALL ORDER BY first_run, purpose, legal_basis
"""


class ModelPurpose(BaseModel):
    """The runs of one version that had the same purpose and legal basis."""

    purpose: Stated | None
    legal_basis: Stated | None
    legal_basis_valid: bool
    runs: int
    first_run: datetime
    last_run: datetime


class ModelUse(BaseModel):
    version: Stated
    purposes: list[ModelPurpose] = Field(description="What its own runs had, the earliest first.")
    runs: int
    first_run: datetime
    last_run: datetime
    reads: list[Stated]
    subjects: list[Stated]
    data_categories: list[Stated]
    special_categories: list[Stated]


class Deployment(BaseModel):
    """Its purpose and legal basis are those of the job today."""

    job: str
    owner: Stated | None
    purpose: Stated | None
    legal_basis: Stated | None
    legal_basis_valid: bool
    models: list[ModelUse]
    runs_without_model_version: int


class DeployerView(ReportData):
    deployments: list[Deployment]
    jobs_without_model: list[str]


def build(snapshot: Snapshot, say: Words) -> Report:
    jobs = [activity for activity in read_activities(snapshot, with_orchestrators=True) if activity.job]
    deploying = [activity for activity in jobs if activity.model_versions]
    deployments = _deployments(snapshot, deploying)
    uses = [(deployment.job, use) for deployment in deployments for use in deployment.models]
    unversioned = (deployment.job for deployment in deployments if deployment.runs_without_model_version)
    asserted = (job for job, use in uses if any_asserted(use.subjects, use.data_categories, use.special_categories))
    by_name = {job.name: job for job in deploying}
    reasons = [
        *purpose_reasons([_as_then(by_name[job], had) for job, use in uses for had in use.purposes], say),
        reason("runs_without_model_version", say("Jobs with runs that reported no model version"), unversioned),
        reason("no_inputs", say("Jobs that report no inputs"), (job for job, use in uses if not use.reads)),
        reason("asserted_classification", say("Jobs whose inputs the policy classifies"), asserted),
    ]
    limit = say("A model shows only where a run reports its version. Lineage does not tell a system's risk class.")
    view = DeployerView(
        report="deployer",
        scope=read_scope(snapshot, say, reasons, [limit]),
        deployments=deployments,
        jobs_without_model=[activity.name for activity in jobs if not activity.model_versions],
    )
    rows = [
        _row(job, deployment, use, say)
        for job, deployment in zip(deploying, deployments, strict=True)
        for use in deployment.models
    ]
    columns = [
        *(say("Job"), say("Model version"), say("Purpose"), say("Legal basis"), say("Reads"), say("Data subjects")),
        *(say("Categories of data"), say("Special categories"), say("Runs"), say("First run"), say("Last run")),
        *(say("Runs of the job without a version"), say("Owner")),
    ]
    others = [[plain(job)] for job in view.jobs_without_model]
    sections = [
        Section(say("Models in use"), [Table(columns, rows, say("No run reported a model."), cards=True, main=True)]),
        Section(say("Jobs that report no model"), [Table([say("Job")], others, say("none"))]),
    ]
    return assemble(say("Deployer's view"), say("AI Act, Regulation (EU) 2024/1689"), sections, view, say)


def _deployments(snapshot: Snapshot, jobs: list[Activity]) -> list[Deployment]:
    models, inputs, tags = snapshot.grouped("job", _MODELS), snapshot.grouped("job", _INPUTS), standing_tags(snapshot)
    purposes, deployments = _purposes(snapshot), []
    for job in jobs:
        uses, unversioned = [], 0
        for row in models[job.name]:
            if (version := row.pop("version")) is None:
                unversioned = row["runs"]
                continue
            reads = [read["dataset"] for read in inputs.get(job.name, ()) if read["version"] == version]
            model = Stated(value=version, origin="emitted")
            row |= {"purposes": purposes[job.name, version], "reads": all_stated(reads, "emitted")}
            uses.append(ModelUse(version=model, **row, **categories(reads, tags)))
        deployments.append(Deployment(**dict(job), models=uses, runs_without_model_version=unversioned))
    return deployments


def _purposes(snapshot: Snapshot) -> dict[tuple[str, str], list[ModelPurpose]]:
    """Return each job's and version's purposes: what its runs stated, or else the policy that was then in force."""
    recorded = snapshot.optional_rows("policies", "since, document")
    if recorded and recorded[-1]["policy_hash"] != snapshot.manifest.policy_hash:
        recorded = []  # The report was asked for under another policy.
    eras = "SELECT NULL::TIMESTAMP AS since, 0 AS era"
    if recorded:
        eras = "SELECT since, count(*) OVER (ORDER BY since) - 1 AS era FROM policies"

    @cache
    def policy_of(era: int) -> PolicyIndex:
        return PolicyIndex(Policy.model_validate_json(recorded[era]["document"]) if recorded else snapshot.policy)

    found: dict[tuple[str, str], dict[object, ModelPurpose]] = {}
    for row in snapshot.rows(_PURPOSES.format(eras=eras)):
        settings = policy_of(row["era"] or 0).job(row["job"])
        purpose = stated_or_none(row["purpose"], "emitted") or stated_or_none(settings.purpose, "asserted")
        emitted = stated_or_none(row["legal_basis"], "emitted")
        asserted = stated_or_none(valid_basis(settings.legal_basis) or settings.legal_basis, "asserted")
        valid = next((one for one in (emitted, asserted) if one and valid_basis(one.value)), None)
        basis = valid or emitted or asserted
        said = {"purpose": purpose, "legal_basis": basis, "legal_basis_valid": valid is not None}
        same = found.setdefault((row["job"], row["version"]), {})
        had = same.setdefault((purpose, basis), ModelPurpose(**row | said | {"runs": 0}))
        had.runs, had.last_run = had.runs + row["runs"], max(had.last_run, row["last_run"])
    return {key: list(same.values()) for key, same in found.items()}


def _as_then(job: Activity, had: ModelPurpose) -> Activity:
    return job.model_copy(update={key: getattr(had, key) for key in ("purpose", "legal_basis", "legal_basis_valid")})


def _purpose_cells(job: Activity, use: ModelUse, say: Words) -> tuple[Cell, Cell]:
    """Return the purposes and the bases, line beside line. Where there are several, each says when it held."""
    purposes, bases = list[Value](), list[Value]()
    for had in use.purposes:
        during = f" ({period(had.first_run, had.last_run, say)})" if use.purposes[1:] else ""
        for cell, said in ((purposes, stated(had.purpose)), (bases, basis_cell(_as_then(job, had), say))):
            cell += (replace(value, text=value.text + during) for value in required(said, say))
    return purposes, bases


def _row(job: Activity, deployment: Deployment, use: ModelUse, say: Words) -> list[Cell]:
    unversioned = deployment.runs_without_model_version
    return [
        plain(job.name),
        stated(use.version),
        *_purpose_cells(job, use, say),
        required(stated(use.reads), say),
        required(stated(use.subjects), say),
        required(stated(use.data_categories), say),
        stated(use.special_categories),
        count(use.runs),
        dated(use.first_run, say),
        dated(use.last_run, say),
        count(unversioned, "warn") if unversioned else [],
        stated(job.owner),
    ]
