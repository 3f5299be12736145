"""Takes an operator's word on erasures: on one, or on a batch."""

from threading import Lock

from fastapi import APIRouter

from lineagewatch.common.times import wall_clock
from lineagewatch.queries.requests.batches import BatchDeclaration, BatchOutcome, check_batch
from lineagewatch.queries.requests.receipts import ImportOutcome, RequestImport, check_import
from lineagewatch.rules.erasure.commands import ErasureDeclaration, checked
from lineagewatch.rules.erasure.model import ErasureReport
from lineagewatch.web.dependencies import RunningMonitor
from lineagewatch.web.source import MonitorSource

router = APIRouter(prefix="/api/v1", tags=["commands"])

_declaring = Lock()


@router.post("/erasures/commands")
def declare(monitor: RunningMonitor, declaration: ErasureDeclaration) -> ErasureReport | None:
    """Open, extend or withdraw a request, or attest a copy or retract that. Answers with the request as it stands."""
    with _declaring:
        with monitor.reading() as engine:
            command = checked(declaration, engine.erasure_rule, wall_clock())
        monitor.record(command)
    with monitor.reading() as engine:
        return engine.erasure(command.id)


@router.post("/erasures/batch")
def declare_batch(monitor: RunningMonitor, declaration: BatchDeclaration) -> BatchOutcome:
    """Say the same of many requests. If one of the `ids` is refused, nothing is recorded."""
    with _declaring:
        commands, outcome = check_batch(declaration, MonitorSource(monitor), wall_clock())
        if commands and not declaration.dry_run:
            monitor.record(*commands)
    return outcome


@router.post("/erasures/import")
def import_requests(monitor: RunningMonitor, given: RequestImport) -> ImportOutcome:
    """Register requests as received, so that their deadlines are watched. A repeat changes nothing."""
    with _declaring:
        commands, outcome = check_import(given, MonitorSource(monitor), wall_clock())
        if commands and not given.dry_run:
            monitor.record(*commands)
    return outcome
