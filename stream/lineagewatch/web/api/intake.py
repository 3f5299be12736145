"""Takes OpenLineage events over HTTP, at the path that Marquez takes them."""

import asyncio
import zlib
from concurrent.futures import ThreadPoolExecutor
from gzip import GzipFile
from io import BytesIO

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import Response
from starlette.requests import ClientDisconnect

from lineagewatch.common.errors import Unavailable
from lineagewatch.common.times import wall_clock
from lineagewatch.events.decode import Rejected, decode
from lineagewatch.events.envelope import MAX_EVENT_BYTES
from lineagewatch.queries.monitor import Monitor
from lineagewatch.web.dependencies import RunningMonitor

router = APIRouter(tags=["events"])

# Its own threads: while Kafka is away, waiting emitters must not take those of the pages.
_senders = ThreadPoolExecutor(32, "intake")
# A large event is in memory several times over while it is checked and sent, so only two are at once.
_large_senders = ThreadPoolExecutor(2, "intake of large events")
_LARGE_BYTES = 2**20
_BEST_GZIP_RATIO = 1032
_SMALL_BODY_BYTES = 128 * 1024
_MOST_BYTES_WAITING = 4 * MAX_EVENT_BYTES


class _Bodies:
    """Counts the bytes of the requests that have not been answered. Only the event loop uses it."""

    waiting_bytes = 0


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
        await _receive(request, body)
        compressed, run = encoding == "gzip", asyncio.get_running_loop().run_in_executor
        size = await run(_senders, _expanded_size, body) if compressed else len(body)
        await run(_large_senders if size > _LARGE_BYTES else _senders, _submit, monitor, body, compressed)
    finally:
        _Bodies.waiting_bytes -= len(body)
    return Response(status_code=201)


async def _receive(request: Request, body: bytearray) -> None:
    try:
        async for chunk in request.stream():
            body += chunk
            _Bodies.waiting_bytes += len(chunk)
            _check_size(len(body))
            if len(body) > _SMALL_BODY_BYTES and _Bodies.waiting_bytes > _MOST_BYTES_WAITING:
                raise Unavailable("too many large events are arriving at once: send it again")
    except ClientDisconnect:
        raise HTTPException(400, "the request ended before its body did") from None


def _expanded_size(body: bytearray) -> int:
    """Measure a gzipped body without holding what it expands to."""
    # The last four bytes state the size. They spare the work unless they lie, or the body was cut.
    stated = int.from_bytes(body[-4:], "little")
    if MAX_EVENT_BYTES < stated <= _BEST_GZIP_RATIO * len(body):
        raise HTTPException(413, f"the gzip trailer says {stated:,} bytes, and the limit is {MAX_EVENT_BYTES:,}")
    size, stream = 0, GzipFile(fileobj=BytesIO(body))
    try:
        while chunk := stream.read(256 * 1024):
            size += len(chunk)
            _check_size(size)
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"the body is not whole gzip: {error}") from None
    return size


def _check_size(size: int) -> None:
    if size > MAX_EVENT_BYTES:
        raise HTTPException(413, f"the event is larger than {MAX_EVENT_BYTES // 2**20} MiB")


def _submit(monitor: Monitor, body: bytearray, compressed: bool) -> None:
    event = GzipFile(fileobj=BytesIO(body)).read() if compressed else bytes(body)
    try:
        decode(event, wall_clock())
    except Rejected as rejected:
        if not rejected.field:
            raise HTTPException(400, str(rejected)) from None
        # Emitters only log a refusal. Unless ingest counts it, no verdict would show this hole in the evidence.
        monitor.submit(event)
        raise HTTPException(422, f"{rejected}. The event is kept among the rejected ones") from None
    monitor.submit(event)
