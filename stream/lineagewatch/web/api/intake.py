"""Takes OpenLineage events over HTTP, at the path that Marquez takes them."""

import asyncio
import zlib
from concurrent.futures import ThreadPoolExecutor
from gzip import GzipFile
from io import BytesIO

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import Response
from starlette.requests import ClientDisconnect

from lineagewatch.common.times import wall_clock
from lineagewatch.events.decode import Rejected, decode
from lineagewatch.events.envelope import MAX_EVENT_BYTES
from lineagewatch.queries.monitor import Monitor
from lineagewatch.web.dependencies import RunningMonitor

router = APIRouter(tags=["events"])

# Its own threads: while Kafka is away, waiting emitters must not take those of the pages.
_senders = ThreadPoolExecutor(32, "intake")

_BODY = {
    "required": True,
    "description": "An OpenLineage RunEvent, JobEvent or DatasetEvent. `Content-Encoding: gzip` is understood.",
    "content": {"application/json": {"schema": {"type": "object"}}},
}


@router.post("/api/v1/lineage", status_code=201, response_class=Response, openapi_extra={"requestBody": _BODY})
async def post_event(request: Request, monitor: RunningMonitor) -> Response:
    """Answers 201 once Kafka has the event. After a 503, send it again: a repeat does no harm."""
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("gzip", "identity"):
        raise HTTPException(415, f"Content-Encoding {encoding[:40]!r} is not understood: use gzip, or none")
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            _check_size(body)
    except ClientDisconnect:
        raise HTTPException(400, "the request ended before its body did") from None
    await asyncio.get_running_loop().run_in_executor(_senders, _submit, monitor, bytes(body), encoding == "gzip")
    return Response(status_code=201)


def _check_size(body: bytes | bytearray) -> None:
    if len(body) > MAX_EVENT_BYTES:
        raise HTTPException(413, f"the event is larger than {MAX_EVENT_BYTES // 2**20} MiB")


def _submit(monitor: Monitor, event: bytes, compressed: bool) -> None:
    if compressed:
        try:
            event = GzipFile(fileobj=BytesIO(event)).read(MAX_EVENT_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise HTTPException(400, f"the body is not whole gzip: {error}") from None
        _check_size(event)
    try:
        decode(event, wall_clock())
    except Rejected as rejected:
        if not rejected.field:
            raise HTTPException(400, str(rejected)) from None
        # Emitters only log a refusal. Unless ingest counts it, no verdict would show this hole in the evidence.
        monitor.submit(event)
        raise HTTPException(422, f"{rejected}. The event is kept among the rejected ones") from None
    monitor.submit(event)
