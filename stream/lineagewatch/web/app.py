"""The HTTP application of one monitor."""

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel

from lineagewatch.alerts.model import Alert
from lineagewatch.errors import UserError
from lineagewatch.web import export_routes, oncall_routes
from lineagewatch.web.dependencies import RunningMonitor
from lineagewatch.web.monitor import Monitor, Unavailable
from lineagewatch.web.settings import WebSettings

router = APIRouter()


class Alerts(BaseModel):
    alerts: list[Alert]


@router.get("/healthz")
def health(monitor: RunningMonitor) -> PlainTextResponse:
    problem = monitor.status().problem
    return PlainTextResponse(problem or "ok", 503 if problem else 200)


@router.get("/readyz")
def readiness(monitor: RunningMonitor) -> PlainTextResponse:
    waiting = monitor.status().waiting_for
    return PlainTextResponse(waiting or "ready", 503 if waiting else 200)


@router.get("/metrics")
def metrics(monitor: RunningMonitor) -> Response:
    return Response(monitor.metrics(), media_type=CONTENT_TYPE_LATEST)


@router.get("/api/v1/alerts")
def alerts(monitor: RunningMonitor) -> Alerts:
    return Alerts(alerts=monitor.alerts())


def _explain(_: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 503 if isinstance(error, Unavailable) else 400)


def create_app(monitor: Monitor, settings: WebSettings) -> FastAPI:
    app = FastAPI(title="Lineagewatch", docs_url=None, redoc_url=None)
    app.state.monitor, app.state.settings = monitor, settings
    app.add_exception_handler(UserError, _explain)
    for routes in (router, export_routes.router, oncall_routes.router):
        app.include_router(routes)
    return app
