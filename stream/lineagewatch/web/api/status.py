"""Health, readiness, metrics and status."""

from importlib.metadata import version

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import Field

from lineagewatch.queries.question import Answer
from lineagewatch.rules.evidence import CoverageCounts
from lineagewatch.web.dependencies import RunningMonitor

VERSION = version("lineagewatch")

router = APIRouter(tags=["status"])


class MonitorStatus(Answer):
    """Null means unknown, or not this process's to know."""

    version: str
    problem: str | None = Field(description="Why /healthz fails.")
    policy_error: str | None = Field(description="Why the changed policy file does not load. The former one stands.")
    archive_error: str | None = Field(None, description="Why this leader cannot write checkpoints, or archive facts.")
    being_corrected: bool = Field(False, description="It answers as before a correction, until its store is rebuilt.")
    leader: bool
    coverage: CoverageCounts | None
    ingest_lag: int | None = Field(description="Events that ingest has not committed.")
    monitor_lag: int | None = Field(description="Records of facts that this replica has not applied.")
    facts_offset: int | None
    store_bytes: int | None


# Async, so that they need none of the threads that may all be waiting for a view.
@router.get("/healthz", response_class=PlainTextResponse)
async def health(monitor: RunningMonitor) -> Response:
    """503, with the reason, if the process should be restarted."""
    problem = monitor.status().problem
    return PlainTextResponse(problem or "ok", 503 if problem else 200)


@router.get("/readyz", response_class=PlainTextResponse)
async def readiness(monitor: RunningMonitor) -> Response:
    """503, with the reason, unless the monitor is caught up or being corrected."""
    status = monitor.status()
    # All monitors are corrected at once, and a load balancer would be left with none.
    is_ready = status.waiting_for is None or status.being_corrected
    return PlainTextResponse(status.waiting_for or "ready", 200 if is_ready else 503)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(monitor: RunningMonitor) -> Response:
    """The metrics, in Prometheus's text format."""
    return Response(monitor.metrics(), media_type=CONTENT_TYPE_LATEST)


@router.get("/api/v1/status")
def status(monitor: RunningMonitor) -> MonitorStatus:
    """The monitor's status, even while it is loading."""
    now = monitor.status()
    return MonitorStatus.model_validate({**vars(now), "basis": now.basis, "version": VERSION})
