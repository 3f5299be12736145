"""Tries a policy on a copy of the monitor's state."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from lineagewatch.common.errors import UserError
from lineagewatch.policy.model import Policy
from lineagewatch.queries.policy.simulate import SIMULATION_PATH, Simulation
from lineagewatch.queries.policy.simulate_worker import SimulationJob, run_simulation
from lineagewatch.queries.question import complaint
from lineagewatch.web.api.exports import turn
from lineagewatch.web.dependencies import RunningMonitor
from lineagewatch.web.source import LiveSource

router = APIRouter(tags=["queries"])

_MOST_BYTES = 16 * 2**20
_BODY = {"required": True, "description": "A policy.", "content": {"application/json": {"schema": {"type": "object"}}}}


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MOST_BYTES:
                raise HTTPException(413, f"the policy is over {_MOST_BYTES // 2**20} MiB: simulate it with --from")
    except ClientDisconnect:
        raise HTTPException(400, "the request ended before its body did") from None
    return bytes(body)


@router.post(SIMULATION_PATH, response_model=Simulation, openapi_extra={"requestBody": _BODY})
def simulate_policy(body: Annotated[bytes, Depends(_body)], monitor: RunningMonitor, source: LiveSource) -> Response:
    """What would fire, resolve and change under the policy in the body. Nothing is changed, so any reader may ask."""
    try:
        policy = Policy.model_validate_json(body)
    except ValidationError as error:
        raise UserError(complaint(error.errors())) from None
    if policy.imports and not policy.declared.files:
        raise UserError("the monitor reads no imports: send this policy with `lineagewatch policy simulate`")
    freshness = source.basis()
    with turn(), monitor.cut() as checkpoint:
        if policy.fold != checkpoint.policy.fold:
            raise UserError("another `fold` needs every event read again: simulate it on event files, with --from")
        job = SimulationJob(
            store=checkpoint.path, now=checkpoint.now, in_force=checkpoint.policy, proposed=policy, freshness=freshness
        )
        return Response(run_simulation(job), media_type="application/json")
