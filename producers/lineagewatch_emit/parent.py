"""Reads which run started this process, as Airflow's macros and dbt's wrapper spell it."""

import os
from dataclasses import dataclass
from uuid import UUID

from lineagewatch_emit.sender import log
from lineagewatch_emit.values import Name, name_of


@dataclass(frozen=True)
class ParentRun:
    """A run of another job. `root` is the run at the top, such as the DAG's."""

    job: Name
    id: str
    root: "ParentRun | None" = None


def parent_run() -> ParentRun | None:
    """Give the run that OPENLINEAGE_PARENT_ID names. A malformed value is logged, and fails no job."""
    return _named_by("OPENLINEAGE_PARENT_ID", _named_by("OPENLINEAGE_ROOT_PARENT_ID"))


def _named_by(variable: str, root: ParentRun | None = None) -> ParentRun | None:
    if not (text := os.environ.get(variable, "").strip()):
        return None
    job, _, run_id = text.rpartition("/")
    try:
        return ParentRun(name_of(job), str(UUID(run_id)), root)
    except ValueError:
        log.warning("%s is ignored: %r is not NAMESPACE/JOB/RUN_ID, with a UUID as its run id", variable, text)
        return None
