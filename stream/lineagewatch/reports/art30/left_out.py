"""The jobs that are no activities: statements without datasets, and what the policy puts out of scope."""

from pydantic import BaseModel, Field

from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.reports.art30.model import Activity
from lineagewatch.reports.snapshot.read import Snapshot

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


class OutOfScope(BaseModel):
    job: str
    why: str
    personal_datasets: list[str] = Field(description="If there are any, the job belongs in the record.")
    unclassified: list[str]


def read_statements(snapshot: Snapshot) -> set[str]:
    return set(snapshot.values(_STATEMENTS))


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
