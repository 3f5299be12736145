"""Makes a monitor's exports and simulations in a child process, so that the stream keeps its interpreter and memory."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ImportString

from lineagewatch.alerts.stored_history import DamagedHistory, open_history
from lineagewatch.check import StateCopy
from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.policy.model import Policy
from lineagewatch.queries.erasures import ErasureQuestion
from lineagewatch.queries.policy.simulate import simulate
from lineagewatch.queries.question import Answer, Question
from lineagewatch.reports import ReportName, build_report
from lineagewatch.reports.bundle import SigningSettings
from lineagewatch.reports.model import Report
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.reports.words import Language
from lineagewatch.view import View

if TYPE_CHECKING:
    from lineagewatch.reports.snapshot.read import Snapshot

_REFUSED, _DAMAGED = 3, 4
_MOST_DOSSIERS = 500  # Other exports wait meanwhile.
_LARGEST_PDF = 40_000  # values, which Typst sets in about 1 GiB


class SnapshotTask(BaseModel):
    erasures: list[str]  # those that are needed, or none for all
    facts: bool


class ReportTask(BaseModel):
    name: ReportName
    form: ReportFormat
    language: Language
    subject: str | None


class BundleTask(BaseModel):
    ids: list[str]  # of the dossiers, or none for all
    form: ReportFormat
    language: Language
    signing: SigningSettings


class BreachTask(BaseModel):
    datasets: list[str]
    between: tuple[str, str]
    form: ReportFormat
    language: Language


class LetterTask(BaseModel):
    is_notice: bool  # or else the reply
    id: str
    recipient: str | None = None
    form: ReportFormat
    language: Language


class DocumentTask(BaseModel):
    name: ReportName
    subject: str | None = None


class Document(BaseModel):
    """A report as a page shows it. Both parts come from one snapshot, so what is read is what is signed."""

    html: str
    data: dict[str, Any]  # its JSON


class AnswerTask(BaseModel):
    kind: ImportString[Any]  # of question
    parameters: dict[str, Any]


class SimulationTask(BaseModel):
    proposed: Policy


Task = SnapshotTask | ReportTask | BundleTask | BreachTask | LetterTask | DocumentTask | SimulationTask | AnswerTask


class Job(BaseModel):
    state: StateCopy
    waiting_for: str | None
    history: Path | None  # for `open_history`, if the task needs it
    task: Task
    out: Path


def needs_history(task: Task) -> bool:
    """Tell whether the result can depend on the alerts' history. Reports use it to tell if a request was in time."""
    if isinstance(task, ReportTask | DocumentTask):
        return task.name in (ReportName.DOSSIER, ReportName.REQUESTS)
    return not isinstance(task, SimulationTask)


def run_job(job: Job) -> None:
    """Return once `job.out` is whole."""
    command = [sys.executable, "-P", "-m", __name__]
    # Whatever a killed child leaves behind then goes with the job's folder.
    environment = {**os.environ, "TMPDIR": str(job.out.parent)}
    text = job.model_dump_json(exclude_defaults=True).encode()
    child = subprocess.run(command, input=text, stdout=subprocess.PIPE, env=environment, check=False)
    if child.returncode == _REFUSED:
        raise UserError(child.stdout.decode())
    if child.returncode == _DAMAGED:
        raise DamagedHistory(child.stdout.decode())
    if child.returncode:
        raise Unavailable(
            f"the process that works on a copy of the state ended with code {child.returncode}: "
            "see the monitor's log, and whether it has memory to spare"
        )


@contextmanager
def _view(job: Job, erasures: list[str]) -> Iterator[View]:
    with job.state.restored() as restored:
        yield replace(restored, waiting_for=job.waiting_for).view(erasures=erasures)


def _write_snapshot(job: Job, path: Path, erasures: list[str], facts: bool, is_kept: bool) -> None:
    # The monitor itself never loads DuckDB.
    from lineagewatch.reports.snapshot.rows import fingerprints_of, history_rows
    from lineagewatch.reports.snapshot.write import Trail, add_comments, write_snapshot

    def history(only: list[str] | None) -> Iterator[dict[str, Any]]:
        # A snapshot that somebody keeps must have the history of each request in it, asked for or not.
        ids = only if is_kept else erasures or None
        if job.history:
            with open_history(job.history) as stored:
                yield from history_rows(stored.changes(None if ids is None else fingerprints_of(ids)))

    state = job.state
    trail = Trail(state.as_of is not None, state.facts if facts else None, state.offset, history)
    write_snapshot(_view(job, erasures), path, trail)
    if is_kept:
        add_comments(path)


@contextmanager
def _snapshot(job: Job, erasures: list[str], facts: bool = False) -> Iterator["Snapshot"]:
    from lineagewatch.reports.snapshot.read import open_snapshot

    _write_snapshot(job, path := job.out.with_name("state.duckdb"), erasures, facts, is_kept=False)
    with open_snapshot(path) as snapshot:
        yield snapshot


def _report(job: Job, task: ReportTask | DocumentTask, language: Language) -> Report:
    with _snapshot(job, [task.subject] if task.subject and task.name is ReportName.DOSSIER else []) as snapshot:
        return build_report(task.name, snapshot, language, task.subject)


def _breach(job: Job, task: BreachTask) -> Report:
    from lineagewatch.reports.breach.report import build

    with _snapshot(job, [], facts=True) as snapshot:
        return build(snapshot, task.language, task.datasets, task.between)


def _letter(job: Job, task: LetterTask) -> Report:
    from lineagewatch.reports.letters import notice, reply

    with _snapshot(job, [task.id]) as snapshot:
        if task.is_notice:
            return notice(snapshot, task.language, task.id, task.recipient)
        return reply(snapshot, task.language, task.id)


def _bundle(job: Job, task: BundleTask) -> None:
    from lineagewatch.reports.bundle.write import BundleWriter

    writer = BundleWriter(task.signing, task.form, task.language, _rendered)
    with _snapshot(job, []) as snapshot:
        if len(task.ids or snapshot.values("SELECT id FROM erasures")) > _MOST_DOSSIERS:
            raise UserError(
                f"a monitor bundles up to {_MOST_DOSSIERS} dossiers: name some requests, "
                "or make it with `lineagewatch export bundle`"
            )
        writer.write(snapshot, job.out, task.ids or None)


def _document(job: Job, task: DocumentTask) -> Document:
    from lineagewatch.reports.render.pages import sections_as_html

    report = _report(job, task, Language.EN)
    return Document(html=sections_as_html(report), data=report.data.model_dump(mode="json"))


def _rendered(report: Report, form: ReportFormat) -> bytes:
    if form is ReportFormat.PDF and report.for_medium("pages").size() > _LARGEST_PDF:
        raise UserError("this PDF would take too much of the monitor's memory: make it with `lineagewatch export`")
    return render(report, form)


def _answer(job: Job, question: Question[Answer]) -> Answer:
    assert job.history, "an answer needs it"
    with job.state.restored() as restored, open_history(job.history) as history:
        restored = replace(restored, past=history.pasts(restored.now), waiting_for=job.waiting_for)
        return question.answer(restored.view(erasures=[question.id] if isinstance(question, ErasureQuestion) else []))


def _work(job: Job) -> None:
    match job.task:
        case SnapshotTask(erasures=erasures, facts=facts):
            _write_snapshot(job, job.out, erasures, facts, is_kept=True)
        case ReportTask():
            job.out.write_bytes(_rendered(_report(job, job.task, job.task.language), job.task.form))
        case BundleTask():
            _bundle(job, job.task)
        case BreachTask():
            job.out.write_bytes(_rendered(_breach(job, job.task), job.task.form))
        case LetterTask():
            job.out.write_bytes(render(_letter(job, job.task), job.task.form))
        case DocumentTask():
            job.out.write_bytes(_document(job, job.task).model_dump_json().encode())
        case AnswerTask(kind=kind, parameters=parameters):
            job.out.write_bytes(_answer(job, kind.of(parameters)).model_dump_json(by_alias=True).encode())
        case SimulationTask(proposed=proposed):
            with job.state.restored() as restored:
                in_force = replace(restored, waiting_for=job.waiting_for).view()
                job.out.write_bytes(simulate(in_force, restored.view(proposed)).model_dump_json().encode())


if __name__ == "__main__":
    try:
        _work(Job.model_validate_json(sys.stdin.buffer.read()))
    except UserError as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(_DAMAGED if isinstance(error, DamagedHistory) else _REFUSED)
