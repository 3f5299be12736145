"""The HTTP application of one monitor."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from lineagewatch.common.errors import UserError
from lineagewatch.queries.monitor import Monitor
from lineagewatch.web.access import Access
from lineagewatch.web.actions import api_router, forms
from lineagewatch.web.api import exports, intake, queries, status
from lineagewatch.web.pages import alerts
from lineagewatch.web.pages import routes as pages
from lineagewatch.web.problems import Problem, apologise, explain, refuse
from lineagewatch.web.settings import WebSettings

_ABOUT = (
    "Where a monitor has tokens, GET needs one that may read, and POST one with the route's role. "
    "A bad request or an unknown parameter gets 400 or 422, and an unknown name 404. "
    "After an error, a command is not on record unless the answer's `recorded` says otherwise."
)
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Something for the caller to mend."},
    503: {"model": Problem, "description": "The monitor is still loading, or Kafka is away."},
}


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Return the OpenAPI document with the tokens added. Middleware checks them, so FastAPI cannot see them."""
        document = super().openapi()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}, {}]
        return document


def create_app(monitor: Monitor, settings: WebSettings, policy_file: Path | None = None) -> FastAPI:
    app = _Application(
        title="Lineagewatch",
        version=status.VERSION,
        description=_ABOUT,
        responses=_PROBLEMS,
        docs_url=None,  # It would load its scripts from a CDN.
        redoc_url=None,
    )
    app.state.monitor, app.state.settings, app.state.policy_file = monitor, settings, policy_file
    app.add_middleware(Access, settings=settings, refuse=refuse)
    for error in (UserError, HTTPException, RequestValidationError):
        app.add_exception_handler(error, explain)
    app.add_exception_handler(Exception, apologise)
    app.include_router(alerts.router)
    for router in (status.router, intake.router, exports.router, api_router(), queries.router, pages.router, forms):
        app.include_router(router)
    return app
