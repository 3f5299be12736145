"""Takes OpenLineage events over HTTP, one at a time or in batches, at the paths of OpenLineage's API."""

import asyncio
import re
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from gzip import GzipFile
from io import BytesIO
from typing import Literal, TypeVar

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import Response
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.common.times import wall_clock
from lineagewatch.events.decode import Rejected, decode
from lineagewatch.events.envelope import MAX_EVENT_BYTES, MAX_OBJECTS_AND_LISTS
from lineagewatch.events.facts import Rejection
from lineagewatch.events.salvage.remains import hole_of
from lineagewatch.events.stand_in import Cause, Unsent, blank_stand_in, stand_in
from lineagewatch.queries.monitor import Monitor
from lineagewatch.web.dependencies import RunningMonitor

MAX_BATCH_EVENTS = 10_000

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\[")
# Each passes over strings and other text, up to the next sign that matters: within an event, a comma does not.
_BETWEEN_EVENTS = re.compile(rb'(?:[^"\[\]{},]++|%s)*+([\[\]{},])' % _STRING, re.DOTALL)
_WITHIN_EVENT = re.compile(rb'(?:[^"\[\]{}]++|%s)*+([\[\]{}])' % _STRING, re.DOTALL)

router = APIRouter(tags=["events"])

# Its own threads: while Kafka is away, waiting emitters must not take those of the pages.
_senders = ThreadPoolExecutor(32, "intake")
# A large event is in memory several times over while it is checked and sent, so only two are at once.
_large_senders = ThreadPoolExecutor(2, "intake of large events")
# Each event waits for its own confirmation, so those of a batch are sent side by side.
_AT_ONCE = 32
_batch_senders = ThreadPoolExecutor(_AT_ONCE, "intake of batches")
_LARGE_BYTES = 2**20
_BEST_GZIP_RATIO = 1032
_SMALL_BODY_BYTES = 128 * 1024
_MOST_BYTES_WAITING = 4 * MAX_EVENT_BYTES
_OTHER_COMPRESSIONS = ("br", "zstd", "compress", "lz4", "snappy")

_COUNTED = "What it held counts as a hole in the evidence"
# Tells lineagewatch_emit that it need not send a stand-in.
_ON_RECORD = {"Lineagewatch-Hole": "recorded"}

Answer = TypeVar("Answer")


class RefusedBody(HTTPException):
    """No event of the body is kept."""


class FailedEvent(BaseModel):
    index: int = Field(description="Its place in the array, from 0.")
    reason: str
    retriable: bool = False


class BatchSummary(BaseModel):
    received: int
    successful: int
    failed: int
    retriable: int = Field(0, description="Always 0: what is worth another try fails the whole batch with 503.")
    non_retriable: int


class BatchReceipt(BaseModel):
    status: Literal["success", "partial_success"]
    summary: BatchSummary
    failed_events: list[FailedEvent]


def receipt(received: int, failed: list[FailedEvent]) -> BatchReceipt:
    count = len(failed)
    return BatchReceipt(
        status="partial_success" if failed else "success",
        summary=BatchSummary(received=received, successful=received - count, failed=count, non_retriable=count),
        failed_events=failed,
    )


def split_batch(body: bytes) -> list[bytes]:
    """Return the items of a JSON array as they were written. They are not parsed, so a bad one spoils no other."""
    if not (opening := _OPENING.match(body)):
        raise RefusedBody(400, "the body is not a JSON array: one event alone goes to /api/v1/lineage")
    items: list[bytes] = []
    start = place = opening.end()
    depth = opened = 0
    while found := (_WITHIN_EVENT if depth else _BETWEEN_EVENTS).match(body, place):
        sign, place = found[1], found.end()
        if sign in b"[{":
            depth, opened = depth + 1, opened + 1
            if opened > MAX_OBJECTS_AND_LISTS:
                raise RefusedBody(413, f"the batch has more than {MAX_OBJECTS_AND_LISTS:,} objects and lists")
        elif depth:
            depth -= 1
        else:
            items.append(body[start : place - 1].strip())
            start = place
            if len(items) > MAX_BATCH_EVENTS:
                raise RefusedBody(413, f"the batch has more than {MAX_BATCH_EVENTS:,} events")
            if sign == b"]" and not body[place:].strip():
                return [] if items == [b""] else items
            if sign != b",":
                break
    raise RefusedBody(400, f"the body is not one whole JSON array: it breaks off after byte {place:,}")


class _Bodies:
    """Counts the bytes of the requests that have not been answered. Only the event loop uses it."""

    waiting_bytes = 0


_BODY = {
    "required": True,
    "description": "An OpenLineage RunEvent, JobEvent or DatasetEvent. `Content-Encoding: gzip` is understood.",
    "content": {"application/json": {"schema": {"type": "object"}}},
}
_BATCH_BODY = {
    "required": True,
    "description": "An array of OpenLineage events. `Content-Encoding: gzip` is understood.",
    "content": {"application/json": {"schema": {"type": "array", "items": {"type": "object"}}}},
}


@router.post("/api/v1/lineage", status_code=201, response_class=Response, openapi_extra={"requestBody": _BODY})
async def post_event(request: Request, monitor: RunningMonitor) -> Response:
    """Answers 201 once Kafka has the event. After a 503, send it again: a repeat does no harm.

    400, 413 and 415 mean no JSON object, over 32 MiB, or a wrong label. With 422, the named field makes the event
    unusable, and it is kept as rejected. If a refused body leaves only a stand-in, the answer has the header
    `Lineagewatch-Hole: recorded`.
    """
    await _take(request, monitor, _submit)
    return Response(status_code=201)


@router.post("/api/v1/lineage/batch", openapi_extra={"requestBody": _BATCH_BODY})
async def post_batch(request: Request, monitor: RunningMonitor) -> BatchReceipt:
    """Answers 200 once Kafka has every usable event, and names the others. After a 503, send the whole batch again.

    Each event counts as if it were posted alone. 400, 413 and 415 mean no whole array, over 10,000 events or 32 MiB,
    or a wrong label. No event is kept then, and what they name counts as a hole in the evidence.
    """
    return await _take(request, monitor, _submit_batch)


async def _take(request: Request, monitor: Monitor, submit: Callable[[Monitor, bytes], Answer]) -> Answer:
    """Receive the body within the bounds, and have a thread expand and submit it."""
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    body, compressed, run = bytearray(), encoding == "gzip", asyncio.get_running_loop().run_in_executor

    def work() -> Answer:
        return submit(monitor, GzipFile(fileobj=BytesIO(body)).read() if compressed else bytes(body))

    try:
        await _receive(request, body)
        if encoding not in ("gzip", "identity"):
            raise RefusedBody(415, f"Content-Encoding {encoding[:40]!r} is not understood: use gzip, or none")
        size = await run(_senders, _expanded_size, body) if compressed else len(body)
        return await run(_large_senders if size > _LARGE_BYTES else _senders, work)
    except RefusedBody as refusal:
        if await run(_large_senders, _record_refusal, monitor, body, encoding):
            raise HTTPException(refusal.status_code, f"{refusal.detail}. {_COUNTED}", _ON_RECORD) from None
        raise
    finally:
        _Bodies.waiting_bytes -= len(body)


def _record_refusal(monitor: Monitor, body: bytearray, encoding: str) -> bool:
    """Put the hole that a refused body leaves on record, and tell whether it leaves one."""
    plain = bytes(body)
    if encoding != "identity":
        with suppress(zlib.error):  # This reads gzip and deflate, as far as they go.
            plain = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_EVENT_BYTES)
    if hole := hole_of(plain):
        _leave_stand_in(monitor, hole, "refused_body", len(plain))
        return True
    if encoding in _OTHER_COMPRESSIONS and body:  # Only an emitter goes to that trouble.
        monitor.submit(blank_stand_in("refused_body"))
        return True
    return False


def _leave_stand_in(monitor: Monitor, hole: Rejection, cause: Cause, size: int) -> None:
    try:
        monitor.submit(stand_in(hole, cause, size))
    except Unavailable:
        raise
    except UserError:  # Even the names are too many for the topic.
        monitor.submit(blank_stand_in(cause, size))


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
        raise RefusedBody(413, f"the gzip trailer says {stated:,} bytes, and the limit is {MAX_EVENT_BYTES:,}")
    size, stream = 0, GzipFile(fileobj=BytesIO(body))
    try:
        while chunk := stream.read(256 * 1024):
            size += len(chunk)
            _check_size(size)
    except (OSError, EOFError, zlib.error) as error:
        raise RefusedBody(400, f"the body is not whole gzip: {error}") from None
    return size


def _check_size(size: int) -> None:
    if size > MAX_EVENT_BYTES:
        raise RefusedBody(413, f"the body is larger than {MAX_EVENT_BYTES // 2**20} MiB")


def _submit(monitor: Monitor, event: bytes) -> None:
    try:
        decode(event, wall_clock())
    except Unsent:
        pass  # An emitter reports a hole itself.
    except Rejected as rejected:
        if not rejected.field and hole_of(event) is None:
            raise HTTPException(400, str(rejected)) from None
        # Emitters only log a refusal. Unless ingest counts it, no verdict would show this hole in the evidence.
        _append(monitor, event)
        status = 422 if rejected.field else 400
        raise HTTPException(status, f"{rejected}. The event is kept among the rejected ones") from None
    _append(monitor, event)


def _append(monitor: Monitor, event: bytes) -> None:
    try:
        monitor.submit(event)
    except Unavailable:
        raise
    except UserError as refusal:  # It is too large for the topic.
        if (hole := hole_of(event)) is None:
            raise
        _leave_stand_in(monitor, hole, "too_large", len(event))
        raise HTTPException(413, f"{refusal}. {_COUNTED}", _ON_RECORD) from None


def _submit_batch(monitor: Monitor, body: bytes) -> BatchReceipt:
    events = split_batch(body)

    def failure(index: int) -> FailedEvent | None:
        try:
            _submit(monitor, events[index])
        except Unavailable:
            raise  # Not named in a 200, since a client that reads only the status would lose the event.
        except HTTPException as refusal:
            return FailedEvent(index=index, reason=refusal.detail)
        except UserError as refusal:
            return FailedEvent(index=index, reason=str(refusal))
        return None

    failed: list[FailedEvent] = []
    for start in range(0, len(events), _AT_ONCE):  # In steps, so that a long batch does not keep others waiting.
        failed += filter(None, _batch_senders.map(failure, range(len(events))[start : start + _AT_ONCE]))
    return receipt(len(events), failed)
