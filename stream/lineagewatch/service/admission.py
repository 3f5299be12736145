"""Has pages and queries worked on one at a time.

They share one interpreter lock with the stream. Thirty at once finish no sooner, and leave it a thirtieth of the time.
"""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

# One that takes longer may be waiting for Kafka, and must not keep the others out.
_SECONDS_A_TURN = 2
# Probes must never queue, and exports take turns of their own.
_ALWAYS_ADMITTED = ("/healthz", "/readyz", "/metrics", "/api/v1/status", "/api/v1/exports/")


class Admission:
    """Wraps the HTTP application. A GET waits for its turn, which ends as its answer begins."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._turns = asyncio.Semaphore(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET" or scope["path"].startswith(_ALWAYS_ADMITTED):
            await self._app(scope, receive, send)
            return
        await self._turns.acquire()
        has_turn = True

        def end_turn() -> None:
            nonlocal has_turn
            if has_turn:
                has_turn = False
                self._turns.release()

        async def answer(message: Message) -> None:
            end_turn()
            await send(message)

        timer = asyncio.get_running_loop().call_later(_SECONDS_A_TURN, end_turn)
        try:
            await self._app(scope, receive, answer)
        finally:
            timer.cancel()
            end_turn()
