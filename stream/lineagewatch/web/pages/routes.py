"""The pages. They only read, and need no script."""

from collections import Counter
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import Response
from markdown_it import MarkdownIt
from markupsafe import Markup

from lineagewatch.queries.alerts import AlertsQuestion, alerts_on, subject_of
from lineagewatch.queries.catalog.datasets import DatasetQuestion, DatasetsQuestion
from lineagewatch.queries.catalog.jobs import JobQuestion, JobsQuestion
from lineagewatch.queries.erasure_notes import step_numbers
from lineagewatch.queries.erasures import ErasureQuestion, ErasuresQuestion
from lineagewatch.queries.lineage.consumers import ConsumersQuestion
from lineagewatch.queries.lineage.pictures import (
    Sketch,
    as_svg,
    sketch_dataset,
    sketch_erasure,
    sketch_job,
    sketch_lineage,
)
from lineagewatch.queries.lineage.question import DownstreamQuestion, UpstreamQuestion
from lineagewatch.queries.question import page_of
from lineagewatch.web.pages.rendering import Links, render
from lineagewatch.web.source import LiveSource

router = APIRouter(include_in_schema=False)

_ROWS = 100
_OTHER_MATCHES = 10
_STATES = ("stale", "unverified", "exempt", "cleared")


def _picture(sketch: Sketch, title: str) -> Markup:
    """It may shrink by a quarter to fit the window. Beyond that it scrolls."""
    svg = as_svg(sketch, title)
    width = int(svg.partition(' width="')[2].partition('"')[0])
    return Markup(f'<div style="min-width: {width * 3 // 4}px">{svg}</div>')


@router.get("/")
@router.get("/alerts")
def alerts(request: Request, question: Annotated[AlertsQuestion, Query()], source: LiveSource) -> Response:
    answer = question.model_copy(update={"limit": question.limit or _ROWS}).ask(source)
    filtered = bool(question.model_dump(exclude_defaults=True, exclude={"limit", "after"}))
    return render(request, "alerts.html", **dict(answer), filtered=filtered)


@router.get("/alerts/{fingerprint}")
def alert(request: Request, fingerprint: str, source: LiveSource) -> Response:
    basis = source.basis()
    if firing := next((one for one in source.alerts() if one.fingerprint == fingerprint), None):
        return render(request, "alert.html", basis=basis, alert=firing)
    subject = subject_of(source, fingerprint)
    return render(request, "resolved.html", 200 if subject else 404, basis=basis, subject=subject)


@router.get("/erasures")
def erasures(request: Request, question: Annotated[ErasuresQuestion, Query()], source: LiveSource) -> Response:
    if "status" not in request.query_params:
        question.status = "open"
    answer = question.ask(source)
    firing = {one.subject: one for one in source.alerts() if one.erasure}
    return render(request, "erasures.html", **dict(answer), shown=question.status, alerts=firing)


@router.get("/erasure")
def erasure(request: Request, id: str, source: LiveSource, after: str | None = None) -> Response:
    answer = ErasureQuestion.model_construct(id=id).ask(source)
    verdicts, cursor = page_of(answer.datasets, lambda one: f"{_STATES.index(one.state)}{one.dataset}", _ROWS, after)
    counts: Counter[str] = Counter(verdict.state for verdict in answer.datasets)
    return render(
        request,
        "erasure.html",
        basis=answer.basis,
        erasure=answer,
        counts={state: counts[state] for state in _STATES if counts[state]},
        seen_clear=sum(verdict.state == "cleared" and verdict.observed for verdict in answer.datasets),
        verdicts=verdicts,
        step_numbers=step_numbers(answer, _ROWS),
        next=cursor,
        alerts=alerts_on(source, "erasure", id),
        picture=_picture(sketch_erasure(Sketch(Links(request).to), answer, source), f"Where the data of {id} went"),
    )


@router.get("/dataset")
def dataset(request: Request, question: Annotated[DatasetQuestion, Query()], source: LiveSource) -> Response:
    answer = question.ask(source)
    return render(
        request,
        "dataset.html",
        basis=answer.basis,
        dataset=answer,
        alerts=alerts_on(source, "dataset", answer.dataset),
        picture=_picture(sketch_dataset(Sketch(Links(request).to), answer), f"Around {answer.dataset}"),
    )


@router.get("/consumers")
def consumers(request: Request, question: Annotated[ConsumersQuestion, Query()], source: LiveSource) -> Response:
    return render(request, "consumers.html", **dict(question.ask(source)))


@router.get("/job")
def job(request: Request, question: Annotated[JobQuestion, Query()], source: LiveSource) -> Response:
    answer = question.ask(source)
    return render(
        request,
        "job.html",
        basis=answer.basis,
        job=answer,
        alerts=alerts_on(source, "job", answer.job),
        picture=_picture(sketch_job(Sketch(Links(request).to), answer), f"Around {answer.job}"),
    )


@router.get("/upstream")
def upstream(request: Request, question: Annotated[UpstreamQuestion, Query()], source: LiveSource) -> Response:
    return _lineage(request, question, source)


@router.get("/downstream")
def downstream(request: Request, question: Annotated[DownstreamQuestion, Query()], source: LiveSource) -> Response:
    return _lineage(request, question, source)


def _lineage(request: Request, question: UpstreamQuestion | DownstreamQuestion, source: LiveSource) -> Response:
    answer = question.model_copy(update={"nearest_first": True}).ask(source)
    sketch = sketch_lineage(Sketch(Links(request).to), answer)
    picture = None if question.after else _picture(sketch, f"{answer.direction} of {answer.start.dataset}")
    return render(request, "lineage.html", **dict(answer), picture=picture)


@router.get("/search")
def search(request: Request, question: Annotated[DatasetsQuestion, Query()], source: LiveSource) -> Response:
    answer, jobs, erasures = question.ask(source), None, None
    if question.q and not question.narrows and not question.after:
        jobs = JobsQuestion(q=question.q, limit=_OTHER_MATCHES).ask(source)
        erasures = ErasuresQuestion(q=question.q, limit=_OTHER_MATCHES).ask(source)
    return render(request, "search.html", **dict(answer), jobs=jobs, erasures=erasures)


@router.get("/jobs")
def jobs(request: Request, question: Annotated[JobsQuestion, Query()], source: LiveSource) -> Response:
    return render(request, "jobs.html", **dict(question.ask(source)))


@router.get("/exports")
def exports(request: Request) -> Response:
    return render(request, "exports.html")


@router.get("/runbooks/{name}")
def runbook(name: str, request: Request) -> Response:
    """Runbooks link to each other by file name, so `.md` may be left on."""
    books = {file.name: file for file in files("lineagewatch_runbooks").iterdir()}
    if (book := books.get(name.removesuffix(".md") + ".md")) is None:
        raise HTTPException(404, f"there is no runbook {name!r}")
    heading, _, text = book.read_text(encoding="utf-8").partition("\n")
    html = MarkdownIt("commonmark", {"html": False}).enable("table").render(text)
    return render(request, "prose.html", title=heading.removeprefix("# "), body=Markup(html))
