"""What routes ask FastAPI for."""

from typing import Annotated, cast

from fastapi import Depends, Request

from lineagewatch.queries.monitor import Monitor


def _monitor(request: Request) -> Monitor:
    return cast(Monitor, request.app.state.monitor)


RunningMonitor = Annotated[Monitor, Depends(_monitor)]
