"""Puts commands on record under the name of whoever gave them."""

from threading import RLock
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from msgspec.structs import replace
from pydantic import BaseModel

from lineagewatch.events.facts import AlertCommand, ErasureCommand
from lineagewatch.web.dependencies import RunningMonitor
from lineagewatch.web.people import Identity

Body = TypeVar("Body", bound=BaseModel)

#: Held from the check of a declaration until it is on record, by the API and the forms alike.
declaring = RLock()


class Signer:
    def __init__(self, request: Request, monitor: RunningMonitor) -> None:
        self.identity: Identity = request.state.identity
        self.verified = self.identity.name is not None
        self._monitor = monitor

    def named(self, body: Body) -> Body:
        """Return the request with the known name in place of the typed `by`."""
        return body.model_copy(update={"by": self.identity.name}) if self.verified else body

    def record(self, *commands: ErasureCommand | AlertCommand) -> None:
        self._monitor.record(*(replace(command, verified=self.verified) for command in commands))


RequestSigner = Annotated[Signer, Depends()]
