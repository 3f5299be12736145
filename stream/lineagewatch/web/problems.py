"""Errors as one sentence: a page for a browser, and `{"detail": ...}` for everybody else."""

from http import HTTPStatus
from typing import Literal

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.types import Scope

from lineagewatch.common.errors import NotFound, NotYetJudged, Unavailable, Unconfirmed
from lineagewatch.queries.question import complaint
from lineagewatch.web.access import FORMS
from lineagewatch.web.pages.rendering import Links, render, render_bare

_NAMING = ("dataset", "name", "id", "waiting_for")
_REFUSED = "That cannot be done"
_TITLES = {
    401: "Not signed in",
    403: "Not allowed",
    404: "Not Found",
    500: "Something went wrong",
    503: "No answer yet",
}


class Problem(BaseModel):
    detail: str
    near: list[str] = Field([], description="For a name that is unknown, some that are like it.")
    recorded: Literal["no", "unknown", "yes"] = Field(
        "no", description="Whether Kafka has what was posted. If unknown, repeat it with the same Idempotency-Key."
    )


def explain(request: Request, error: Exception) -> Response:
    problem, status, headers = Problem(detail=str(error)), 400, {}
    if isinstance(error, HTTPException):
        problem.detail, status, headers = error.detail, error.status_code, dict(error.headers or {})
    elif isinstance(error, RequestValidationError):
        problem.detail, status = complaint(error.errors()), 422
    elif isinstance(error, NotFound):
        problem.near, status = error.near, 404
    elif isinstance(error, Unavailable):
        status, headers = 503, {"Retry-After": "5"}
        if isinstance(error, Unconfirmed | NotYetJudged):
            problem.recorded = "unknown" if isinstance(error, Unconfirmed) else "yes"
    if not _wants_page(request):
        return JSONResponse(problem.model_dump(exclude_defaults=True), status, headers)
    # A name may end in a blank, so it is first tried as it came. Most such blanks were pasted along.
    padded = {key: text.strip() for key, text in request.query_params.items() if text != text.strip()}
    if padded and request.method == "GET" and status in (400, 404, 422):
        return RedirectResponse(Links(request).here(**padded), 303)
    if isinstance(error, NotFound):
        return not_found_page(request, error, next((key for key in _NAMING if key in request.query_params), "name"))
    title = _TITLES.get(status, _REFUSED)
    if problem.detail == HTTPStatus(status).phrase:
        problem.detail = "there is no page at this address"
    page = render(request, "problem.html", status, title=title, detail=problem.detail, near={}, retry=status == 503)
    page.headers.update(headers)
    return page


def _wants_page(request: Request) -> bool:
    is_page = request.method == "GET" or request.scope["path"].startswith(FORMS)
    return is_page and "text/html" in request.headers.get("accept", "")


def refuse(scope: Scope, refusal: HTTPException) -> Response:
    """Answer somebody who may not be shown anything of the estate, not even its status."""
    request, status = Request(scope), refusal.status_code
    if not _wants_page(request):
        return JSONResponse({"detail": refusal.detail}, status, refusal.headers)
    page = render_bare(status, title=_TITLES.get(status, _REFUSED), detail=refusal.detail)
    page.headers.update(refusal.headers or {})
    return page


def apologise(request: Request, _: Exception) -> Response:
    """Answer after a bug. The server then logs it, and drops the connection."""
    detail = "this is a fault in Lineagewatch, and the monitor's log has the details"
    return refuse(request.scope, HTTPException(500, detail, {"Connection": "close"}))


def not_found_page(request: Request, error: NotFound, parameter: str) -> Response:
    """Say that a name is unknown. Each suggestion leads to the same page, with it as that parameter."""
    near = {name: Links(request).here(**{parameter: name}) for name in error.near}
    return render(request, "problem.html", 404, title="Not Found", detail=error.problem, near=near, retry=False)
