"""What routes ask FastAPI for: the monitor, a view of it, and a body of a bounded size."""

from collections.abc import AsyncGenerator
from typing import Annotated, cast

from fastapi import Depends, HTTPException, Request
from starlette.requests import ClientDisconnect

from lineagewatch.queries.monitor import Monitor
from lineagewatch.view import View

LARGEST_BODY = 16 * 2**20


def _monitor(request: Request) -> Monitor:
    return cast(Monitor, request.app.state.monitor)


RunningMonitor = Annotated[Monitor, Depends(_monitor)]


def _view(monitor: RunningMonitor) -> View:
    return monitor.view()


LiveView = Annotated[View, Depends(_view)]


async def bounded_body(request: Request, what: str, instead: str) -> AsyncGenerator[bytes, None]:
    """Yield the chunks of a body. If it is too large, the refusal names `what` it is and what to do `instead`."""
    size = 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > LARGEST_BODY:
                raise HTTPException(413, f"{what} is over {LARGEST_BODY // 2**20} MiB: {instead}")
            yield chunk
    except ClientDisconnect:
        raise HTTPException(400, "the request ended before its body did") from None
