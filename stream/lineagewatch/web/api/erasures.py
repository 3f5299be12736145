"""Takes an operator's word on an erasure."""

from threading import Lock

from fastapi import APIRouter

from lineagewatch.common.times import wall_clock
from lineagewatch.rules.erasure.commands import ErasureDeclaration, checked
from lineagewatch.rules.erasure.model import ErasureReport
from lineagewatch.web.dependencies import RunningMonitor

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
