"""The record of processing activities under Art. 30(1) GDPR."""

from pydantic import Field

from lineagewatch.common.times import from_datetime
from lineagewatch.events.facts import SignOff
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.reports.art30.activities import read_activities
from lineagewatch.reports.art30.groups import ITEMS, ActivityGroup, group_activities, lacking
from lineagewatch.reports.art30.left_out import OutOfScope, read_out_of_scope, read_statements
from lineagewatch.reports.art30.model import Activity
from lineagewatch.reports.art30.reasons import purpose_reasons
from lineagewatch.reports.art30.sign_off import SignOffStatus, sign_off_status, statement_of
from lineagewatch.reports.controller import Controller, read_controller
from lineagewatch.reports.scope import ReportData, read_scope, reason
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words


class Art30Record(ReportData):
    controller: Controller
    activities: list[Activity]
    missing: dict[str, list[str]] = Field(
        description="By letter of Art. 30(1), (b) to (g): the activities that lack it."
    )
    orchestrators: list[str] = Field(description="Parent jobs without datasets, which are no activities.")
    aliases: dict[str, str] = Field(description="Other names of datasets, each with the name that is shown.")
    groups: list[ActivityGroup] = Field([], description="The activities of the record for people.")
    statements: list[str] = Field(
        [], description="Statements and plan nodes without datasets, which are no activities."
    )
    out_of_scope: list[OutOfScope] = Field([], description="Jobs that the policy leaves out.")
    sign_off: SignOffStatus | None = None


def read_record(snapshot: Snapshot, say: Words) -> Art30Record:
    activities, policy = read_activities(snapshot), PolicyIndex(snapshot.policy)
    jobs = {activity.job for activity in activities if activity.job}
    statements = read_statements(snapshot) & jobs
    activities = [activity for activity in activities if activity.job not in statements]
    out_of_scope = read_out_of_scope(snapshot, activities, policy)
    left_out = {entry.job for entry in out_of_scope}
    activities = [activity for activity in activities if activity.job not in left_out]
    groups = group_activities(activities, policy, say)
    reasons = [
        reason("out_of_scope", say("Jobs that the policy puts out of scope"), left_out),
        *purpose_reasons(activities, say),
        reason(
            "unclassified",
            say("Unclassified datasets"),
            (name for activity in activities for name in activity.unclassified),
        ),
        reason(
            "asserted_classification",
            say("Jobs with categories, residency or retention from the policy"),
            (activity.name for activity in activities if activity.job and _classified_by_policy(activity)),
        ),
        reason(
            "no_lineage",
            say("Activities without lineage"),
            (activity.name for activity in activities if not activity.job),
        ),
        reason(
            "no_datasets",
            say("Jobs that report no datasets"),
            (activity.name for activity in activities if activity.job and not activity.reads and not activity.writes),
        ),
        reason(
            "no_runs",
            say("Jobs with no run"),
            (activity.name for activity in activities if activity.job and not activity.runs.total),
        ),
    ]
    limit = say(
        "Controller, recipients, transfers and security measures always come from the policy, since no run reports "
        "them. They are left aside in the answer on emitted evidence."
    )
    record = Art30Record(
        report="art30",
        scope=read_scope(snapshot, say, reasons, [limit]),
        controller=read_controller(snapshot),
        activities=activities,
        missing={letter: [activity.name for activity in activities if letter in lacking(activity)] for letter in ITEMS},
        groups=groups,
        statements=sorted(statements),
        out_of_scope=out_of_scope,
        orchestrators=[job for job in snapshot.values("SELECT name FROM jobs ORDER BY name") if job not in jobs],
        aliases={
            row["alias"]: row["name"] for row in snapshot.rows("SELECT unnest(aliases) AS alias, name FROM datasets")
        },
    )
    statement = statement_of(record.model_dump(include={"controller", "activities", "groups", "out_of_scope"}))
    record.sign_off = sign_off_status(statement, _sign_offs(snapshot), snapshot.policy.four_eyes)
    return record


def _sign_offs(snapshot: Snapshot) -> list[SignOff]:
    rows = snapshot.rows("FROM sign_offs") if snapshot.has("sign_offs") else []
    return [SignOff(time=from_datetime(row.pop("recorded_at")), by=row.pop("operator"), **row) for row in rows]


def _classified_by_policy(activity: Activity) -> bool:
    said = (
        *activity.subjects,
        *activity.data_categories,
        *activity.special_categories,
        *activity.residency,
        *activity.retention,
    )
    return any(value.origin != "emitted" for value in said)
