"""Errors as one sentence: a page for a browser, and `{"detail": ...}` for everybody else."""

from http import HTTPStatus

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from lineagewatch.common.errors import NotFound, Unavailable
from lineagewatch.queries.question import complaint
from lineagewatch.web.pages.rendering import render


class Problem(BaseModel):
    detail: str
    near: list[str] = Field([], description="For a name that is unknown, some that are like it.")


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
    if request.method != "GET" or "text/html" not in request.headers.get("accept", ""):
        return JSONResponse(problem.model_dump(exclude_defaults=True), status, headers)
    detail = error.problem if isinstance(error, NotFound) else problem.detail
    title = "No answer yet" if status == 503 else HTTPStatus(status).phrase
    return render(request, "problem.html", status, title=title, detail=detail, near=problem.near, retry=status == 503)
