"""The record of processing activities under Art. 30(1) GDPR."""

from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.reports.art30.activities import (
    Activity,
    OutOfScope,
    any_asserted,
    purpose_reasons,
    read_activities,
    read_out_of_scope,
)
from lineagewatch.reports.scope import Controller, ReportData, read_controller, read_scope, reason
from lineagewatch.reports.sign_off import SignOffStatus, read_sign_off
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words

#: By letter of Art. 30(1): whether an activity states it.
ITEMS: dict[str, Callable[[Activity], object]] = {
    "b": lambda activity: activity.purpose,
    "c": lambda activity: activity.subjects and (activity.data_categories or activity.special_categories),
    "d": lambda activity: activity.recipients is not None,
    "e": lambda activity: activity.transfers is not None,
    "f": lambda activity: activity.retention and not activity.without_retention,
    "g": lambda activity: activity.security_measures is not None,
}

# dbt reports each SQL statement as a job, and Spark each node of a plan. Where a step of another run names no type,
# it is taken for the like unless it has a purpose of its own. A task without datasets may only lack lineage, and stays.
_STATEMENTS = """
    SELECT run.job FROM runs run
    ANTI JOIN job_datasets USING (job)
    LEFT JOIN run_notes note ON (note.job, note.run, note.key) = (run.job, run.id, 'job_type')
    LEFT JOIN runs parent ON (parent.job, parent.id) = (run.parent_job, run.parent_run)
    GROUP BY run.job
    HAVING bool_and(CASE WHEN note.value IS NOT NULL THEN upper(note.value) IN ('SQL', 'SQL_JOB', 'RDD_JOB', 'QUERY')
                         ELSE run.parent_job IS NOT NULL
                              AND coalesce(run.purpose, parent.purpose) IS NOT DISTINCT FROM parent.purpose END)
"""


class ActivityGroup(BaseModel):
    name: str
    by: Literal["policy", "purpose"] = Field(description="What its members have in common: a name, or a purpose.")
    members: list[str] = Field(description="Their names in `activities`.")
    missing: list[str] = Field(description="The letters of Art. 30(1) that any member lacks.")


class _Key(NamedTuple):
    name: str = ""
    purpose: str = ""
    basis: str = ""

    @property
    def title(self) -> str:
        return self.name or self.purpose


def lacking(activity: Activity) -> list[str]:
    """Return the letters of the items that an activity lacks. One on no personal data needs none."""
    return [] if activity.personal is False else [letter for letter, given in ITEMS.items() if not given(activity)]


def group_activities(activities: list[Activity], policy: PolicyIndex, say: Words) -> list[ActivityGroup]:
    """Return the groups by name, those without a purpose last, and set each activity's `group`."""
    members: dict[_Key, list[Activity]] = {}
    for activity in activities:
        members.setdefault(_key(activity, policy), []).append(activity)
    uses = Counter(key.title for key in members)
    groups = []
    for key in sorted(members, key=lambda key: (not key.title, key.title.casefold(), key)):
        name = key.title or say("No purpose stated")
        if not key.name and uses[key.purpose] > 1:
            name += f" ({key.basis or say('no legal basis')})"
        for activity in members[key]:
            activity.group = name
        missing = sorted({letter for activity in members[key] for letter in lacking(activity)})
        names = [activity.name for activity in members[key]]
        groups.append(ActivityGroup(name=name, by="policy" if key.name else "purpose", members=names, missing=missing))
    return groups


def _key(activity: Activity, policy: PolicyIndex) -> _Key:
    if name := policy.job(activity.job).activity if activity.job else activity.name:
        return _Key(name)
    purpose, basis = activity.purpose, activity.legal_basis
    return _Key(purpose=purpose.value if purpose else "", basis=basis.value if basis else "")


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
    snapshot.require_all_requests()
    activities, policy = read_activities(snapshot), PolicyIndex(snapshot.policy)
    jobs = {activity.job for activity in activities if activity.job}
    statements = jobs.intersection(snapshot.values(_STATEMENTS))
    activities = [activity for activity in activities if activity.job not in statements]
    out_of_scope = read_out_of_scope(snapshot, activities, policy)
    left_out = {entry.job for entry in out_of_scope}
    activities = [activity for activity in activities if activity.job not in left_out]
    groups = group_activities(activities, policy, say)
    of_jobs = [activity for activity in activities if activity.job]
    by_tag = (
        one.name
        for one in of_jobs
        if any_asserted(one.subjects, one.data_categories, one.special_categories, one.residency, one.retention)
    )
    no_datasets = (one.name for one in of_jobs if not one.reads and not one.writes)
    reasons = [
        reason("out_of_scope", say("Jobs that the policy puts out of scope"), left_out),
        *purpose_reasons(activities, say),
        reason("unclassified", say("Unclassified datasets"), (name for one in activities for name in one.unclassified)),
        reason("asserted_classification", say("Jobs with categories, residency or retention from the policy"), by_tag),
        reason("no_lineage", say("Activities without lineage"), (one.name for one in activities if not one.job)),
        reason("no_datasets", say("Jobs that report no datasets"), no_datasets),
        reason("no_runs", say("Jobs with no run"), (one.name for one in of_jobs if not one.runs.total)),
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
    record.sign_off = read_sign_off(snapshot, record)
    return record
