"""Makes a monitor's exports in a process of their own, so that the stream keeps its interpreter and its memory."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from lineagewatch.alerts.model import AlertChange
from lineagewatch.common.errors import UserError
from lineagewatch.policy.model import Policy
from lineagewatch.reports.catalog import ReportName, build_report
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.reports.snapshot.cut import Cut
from lineagewatch.reports.words import Language
from lineagewatch.rules.engine import Engine
from lineagewatch.state.store import Store

_REFUSED = 3
_LARGEST_PDF = 40_000  # values, which Typst sets in about 1 GiB


class ReportRequest(BaseModel):
    name: ReportName
    form: ReportFormat
    language: Language
    subject: str | None


class ExportJob(BaseModel):
    store: Path
    policy: Policy
    cut: Cut
    history: Path  # one AlertChange a line
    gaps: list[str]
    report: ReportRequest | None  # or else the snapshot itself
    out: Path


def run_export(job: ExportJob) -> None:
    """Make the export in a child process, and return once `job.out` is whole."""
    command = [sys.executable, "-P", "-m", __name__]
    # Whatever a killed child leaves behind then goes with the job's folder.
    environment = {**os.environ, "TMPDIR": str(job.out.parent)}
    text = job.model_dump_json(exclude_defaults=True).encode()
    child = subprocess.run(command, input=text, stdout=subprocess.PIPE, env=environment, check=False)
    if child.returncode == _REFUSED:
        raise UserError(child.stdout.decode())
    if child.returncode:
        raise ChildProcessError(f"the process that makes the export ended with code {child.returncode}")


@contextmanager
def _engine(job: ExportJob) -> Iterator[Engine]:
    with Store(job.store, durable=False) as store:
        yield Engine(store, job.policy)


def _make(job: ExportJob) -> None:
    from lineagewatch.reports.snapshot.read import open_snapshot  # The monitor itself never loads DuckDB.
    from lineagewatch.reports.snapshot.write import MonitorTrail, write_snapshot

    path = job.out.with_name("state.duckdb") if job.report else job.out
    with job.history.open("rb") as lines:
        trail = MonitorTrail(map(AlertChange.model_validate_json, lines), job.gaps)
        write_snapshot(_engine(job), path, trail, job.cut)
    if request := job.report:
        with open_snapshot(path) as snapshot:
            report = build_report(request.name, snapshot, request.language, request.subject)
        if request.form is ReportFormat.PDF and report.for_medium("pages").size() > _LARGEST_PDF:
            raise UserError("this PDF would take too much of the monitor's memory: make it with `lineagewatch export`")
        job.out.write_bytes(render(report, request.form))


if __name__ == "__main__":
    try:
        _make(ExportJob.model_validate_json(sys.stdin.buffer.read()))
    except UserError as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(_REFUSED)
