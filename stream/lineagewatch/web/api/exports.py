"""The answers that a child process works out on a copy of the state: exports, and the simulation of a policy."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import BoundedSemaphore, Lock
from typing import Annotated, Any, BinaryIO

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter, ValidationError

from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.common.times import parse_moment, to_datetime
from lineagewatch.policy.model import Policy
from lineagewatch.queries.monitor import Monitor
from lineagewatch.queries.policy.simulate import SIMULATION_PATH, Simulation
from lineagewatch.queries.question import complaint
from lineagewatch.reports import ReportName
from lineagewatch.reports.bundle import SigningSettings
from lineagewatch.reports.render import MEDIA_TYPES, ReportFormat
from lineagewatch.reports.words import Language
from lineagewatch.web.api.queries import QUESTIONS
from lineagewatch.web.dependencies import RunningMonitor, bounded_body
from lineagewatch.web.worker import (
    AnswerTask,
    BreachTask,
    BundleTask,
    Document,
    DocumentTask,
    Job,
    LetterTask,
    ReportTask,
    SimulationTask,
    SnapshotTask,
    Task,
    needs_history,
    run_job,
)

router = APIRouter()

AsOf = Annotated[str | None, Query(description="The state at this past time, in place of the present one.")]
FormatQuery = Annotated[ReportFormat, Query(alias="format")]
OnlyFor = Annotated[list[str] | None, Query(description="The requests that are needed. Others may be left out.")]
WithFacts = Annotated[bool, Query(description="Without the facts, it is smaller and answers only what its tables do.")]

_CHUNK = 1 << 20
# One export is made at a time. Few may wait, since each holds a thread that the other routes need.
_exporting, _waiting = Lock(), BoundedSemaphore(4)

_BODY = {"required": True, "description": "A policy.", "content": {"application/json": {"schema": {"type": "object"}}}}


@router.get("/api/v1/exports/snapshot", tags=["exports"], response_class=StreamingResponse)
def snapshot(
    monitor: RunningMonitor, as_of: AsOf = None, erasure: OnlyFor = None, facts: WithFacts = True
) -> StreamingResponse:
    """A consistent cut of the state, as a DuckDB file."""
    task = SnapshotTask(erasures=erasure or [], facts=facts and not erasure)
    return _download(monitor, as_of, task, "snapshot", ".duckdb", "application/octet-stream")


@router.get("/api/v1/exports/answer", tags=["exports"], response_class=StreamingResponse)
def answer(
    monitor: RunningMonitor,
    question: Annotated[str, Query(description="The path of a query, such as `/api/v1/erasures/{id}`.")],
    as_of: Annotated[str, Query(description="The past time.")],
    parameters: Annotated[str, Query(description="The query's parameters, as a JSON object.")] = "{}",
) -> StreamingResponse:
    """What a query would have answered at a past time."""
    kinds = {kind.path.replace(":path}", "}"): kind for kind in QUESTIONS.values()}  # as OpenAPI spells them
    if (kind := kinds.get(question.replace(":path}", "}"))) is None:
        raise UserError(f"question: {question[:80]!r} is not the path of a query")
    try:
        task = AnswerTask(kind=kind, parameters=TypeAdapter(dict[str, Any]).validate_json(parameters))
    except ValidationError:
        raise UserError("parameters: expected a JSON object") from None
    kind.of(task.parameters)  # A mistake is refused before the work.
    return _download(monitor, as_of, task, "answer", ".json", "application/json")


@router.get("/api/v1/exports/bundle", tags=["exports"], response_class=StreamingResponse)
def bundle(
    request: Request,
    monitor: RunningMonitor,
    form: FormatQuery = ReportFormat.PDF,
    lang: Language = Language.EN,
    id: Annotated[list[str] | None, Query(description="Only the dossiers of these requests.")] = None,
    as_of: AsOf = None,
) -> StreamingResponse:
    """The record, the register and the dossiers of one moment in a ZIP. It is signed if the monitor has a key."""
    signing = SigningSettings.model_construct(**dict(request.app.state.settings))
    task = BundleTask(ids=_lines(id or ()), form=form, language=lang, signing=signing)
    return _download(monitor, as_of, task, "bundle", f"-{lang}.zip", "application/zip")


@router.get("/api/v1/exports/breach", tags=["exports"], response_class=StreamingResponse)
def breach(
    monitor: RunningMonitor,
    dataset: Annotated[list[str], Query(description="Each dataset that the breach concerns.")],
    since: Annotated[str, Query(description="When it began. Without a zone, the policy's holds.")],
    until: Annotated[str, Query(description="When it ended. A bare date means the end of that day.")],
    form: FormatQuery = ReportFormat.JSON,
    lang: Language = Language.EN,
) -> StreamingResponse:
    """What some datasets held in a past period, where that went, and whose erasure was unfinished (Art. 33 GDPR)."""
    if not (datasets := _lines(dataset)):
        raise UserError("name the datasets that the breach concerns")
    task = BreachTask(datasets=datasets, between=(since, until), form=form, language=lang)
    return _download_report(monitor, None, task, "breach")


@router.get("/api/v1/exports/reply", tags=["exports"], response_class=StreamingResponse)
def reply(
    monitor: RunningMonitor, id: str, form: FormatQuery = ReportFormat.JSON, lang: Language = Language.EN
) -> StreamingResponse:
    """The letter to the person, for how their request stands now."""
    task = LetterTask(is_notice=False, id=id, form=form, language=lang)
    return _download_report(monitor, None, task, f"reply {id[:80]}")


@router.get("/api/v1/exports/notice", tags=["exports"], response_class=StreamingResponse)
def notice(
    monitor: RunningMonitor,
    id: str,
    recipient: Annotated[str | None, Query(description="Needed if there are several.")] = None,
    form: FormatQuery = ReportFormat.JSON,
    lang: Language = Language.EN,
) -> StreamingResponse:
    """The letter that tells one recipient of an erasure (Art. 19 GDPR)."""
    task = LetterTask(is_notice=True, id=id, recipient=recipient, form=form, language=lang)
    title = f"notice {id[:80]} {(recipient or '')[:40]}"
    return _download_report(monitor, None, task, title)


def _lines(values: Iterable[str]) -> list[str]:
    """Return the values of a repeated parameter. A page's form gives them in one, line by line."""
    return [line.strip() for value in values for line in value.splitlines() if line.strip()]


@router.get("/api/v1/exports/{report}", tags=["exports"], response_class=StreamingResponse)
def report(
    monitor: RunningMonitor,
    report: ReportName,
    form: FormatQuery = ReportFormat.JSON,
    lang: Language = Language.EN,
    id: Annotated[str | None, Query(description="For `erasure`: the request.")] = None,
    dataset: Annotated[str | None, Query(description="For `provenance`.")] = None,
    as_of: AsOf = None,
) -> StreamingResponse:
    """A report, computed from a new snapshot."""
    subjects = {ReportName.DOSSIER: ("id", id), ReportName.PROVENANCE: ("dataset", dataset)}
    needed, subject = subjects.get(report, ("", None))
    if needed and not subject:
        raise UserError(f"the report `{report}` needs the parameter `{needed}`")
    task, title = ReportTask(name=report, form=form, language=lang, subject=subject), f"{report} {(subject or '')[:80]}"
    return _download_report(monitor, as_of, task, title)


def report_as_json(monitor: Monitor, name: ReportName, subject: str | None = None) -> bytes:
    """Make a report of the present state, for the monitor's own use."""
    return _made(monitor, ReportTask(name=name, form=ReportFormat.JSON, language=Language.EN, subject=subject))


def report_as_document(monitor: Monitor, name: ReportName, subject: str | None = None) -> Document:
    """Make a report of the present state, for a page to show."""
    return Document.model_validate_json(_made(monitor, DocumentTask(name=name, subject=subject)))


def _made(monitor: Monitor, task: Task) -> bytes:
    with _make(monitor, None, task)[0] as file:
        return file.read()


def _download_report(
    monitor: Monitor, as_of: str | None, task: ReportTask | LetterTask | BreachTask, title: str
) -> StreamingResponse:
    """Serve one document, named and typed by the task's language and format."""
    return _download(monitor, as_of, task, title, f"-{task.language}{task.form.suffix}", MEDIA_TYPES[task.form])


def _download(
    monitor: Monitor, as_of: str | None, task: Task, title: str, ending: str, media_type: str
) -> StreamingResponse:
    """Answer with a task's result, in a file that is named by its title and the time that it is judged at."""
    try:
        moment = parse_moment(as_of) if as_of else None
    except ValueError as error:
        raise UserError(f"as_of: {error}") from None
    file, now = _make(monitor, moment, task)

    def chunks() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(_CHUNK), b"")

    time = to_datetime(now).strftime("%Y-%m-%d" if moment is None else "as-of-%Y-%m-%d-%H%M%S")
    name = re.sub(r"[^A-Za-z0-9]+", "-", f"{title} {time}") + ending
    size = os.fstat(file.fileno()).st_size
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Content-Length": str(size)}
    return StreamingResponse(chunks(), media_type=media_type, headers=headers)


def _make(monitor: Monitor, as_of: int | None, task: Task) -> tuple[BinaryIO, int]:
    """Have a child process do the task. Return its result, which is gone once closed, and when it was judged."""
    if not _waiting.acquire(blocking=False):
        raise Unavailable("several exports are being made already: try again when they are done")
    try:
        with _exporting, TemporaryDirectory(prefix="lineagewatch-") as folder:
            waiting, out = monitor.status().basis.waiting_for, Path(folder, "export")
            with_facts = task.facts if isinstance(task, SnapshotTask) else isinstance(task, BreachTask)
            with monitor.copy(as_of, with_facts) as state:
                if isinstance(task, SimulationTask) and task.proposed.fold != state.policy.fold:
                    raise UserError("another `fold` needs every event read again: simulate it --from a snapshot")
                with monitor.history() if needs_history(task) else nullcontext() as history:
                    run_job(Job(state=state, waiting_for=waiting, history=history, task=task, out=out))
            return out.open("rb"), state.now if as_of is None else as_of
    finally:
        _waiting.release()


async def _body(request: Request) -> bytes:
    return b"".join([chunk async for chunk in bounded_body(request, "the policy", "simulate it with --from")])


@router.post(SIMULATION_PATH, tags=["queries"], response_model=Simulation, openapi_extra={"requestBody": _BODY})
def simulate_policy(body: Annotated[bytes, Depends(_body)], monitor: RunningMonitor) -> Response:
    """What would fire, resolve and change under the policy in the body. Nothing is changed, so any reader may ask."""
    try:
        policy = Policy.model_validate_json(body)
    except ValidationError as error:
        raise UserError(complaint(error.errors())) from None
    if policy.imports and not policy.declared.files:
        raise UserError("the monitor reads no imports: send this policy with `lineagewatch policy simulate`")
    return Response(_made(monitor, SimulationTask(proposed=policy)), media_type="application/json")
