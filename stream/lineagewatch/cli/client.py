"""Talks to a running monitor."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from secrets import token_hex
from time import sleep
from typing import Any

import httpx
import typer
from pydantic import ValidationError

from lineagewatch.cli.options import DEFAULT_URL
from lineagewatch.common.errors import Unconfirmed, UserError
from lineagewatch.common.schema_names import Model
from lineagewatch_emit import PlaintextRefused, check_url, with_scheme

_NO_TLS = re.compile("WRONG_VERSION_NUMBER|record layer failure")
_AFTER_SENDING = (httpx.ReadError, httpx.ReadTimeout, httpx.RemoteProtocolError)
_SECONDS_BEFORE_REPEAT = 2


class MonitorClient:
    """Calls a monitor's HTTP API. A failure raises UserError, in the monitor's own words where it gave any."""

    def __init__(self, url: str | None) -> None:
        self._base = with_scheme((url or DEFAULT_URL).strip()).rstrip("/")
        #: For messages, and so without a user and password.
        self.url = without_user(self._base)

    def get(self, path: str, **params: Any) -> Any:
        return self._json("GET", path, params={key: value for key, value in params.items() if value is not None})

    def post(self, path: str, body: Any) -> Any:
        """Post an operator's action. If it may or may not be on record, repeat it under the same idempotency key.

        If the first try turns out to have counted, its answer is lost, and the command ends here with 0.
        """
        send = partial(self._json, "POST", path, json=body, headers={"Idempotency-Key": token_hex(16)})
        with suppress(Unconfirmed):
            return send()
        sleep(_SECONDS_BEFORE_REPEAT)
        try:
            return send()
        except UserError as error:
            cause = "" if isinstance(error, Unconfirmed) else f". A second try failed: {error}"
            raise UserError(f"it is not known whether this is on record, so look before you repeat it{cause}") from None

    def read(self, model: type[Model], method: str, path: str, **options: Any) -> Model:
        try:
            return model.model_validate(self._json(method, path, **options))
        except ValidationError:
            raise UserError(f"{self.url} is no Lineagewatch monitor, or is an older one") from None

    def _json(self, method: str, path: str, **options: Any) -> Any:
        with self.stream(method, path, **options) as response:
            if response.status_code == httpx.codes.ALREADY_REPORTED:
                print("It is on record, but the monitor's answer was lost.", file=sys.stderr)
                raise typer.Exit
            try:
                return response.json() if response.read() else None
            except ValueError:
                raise UserError(f"{self.url} did not answer in JSON: is it a Lineagewatch monitor?") from None

    @contextmanager
    def stream(self, method: str, path: str, timeout: float | None = 120, **options: Any) -> Iterator[httpx.Response]:
        read, write = os.environ.get("LINEAGEWATCH_TOKEN"), os.environ.get("LINEAGEWATCH_WRITE_TOKEN")
        token = (read or write) if method == "GET" else (write or read)
        headers = options.pop("headers", {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        try:
            if token or self._base != self.url:
                check_url("the token" if token else "the password in the URL", self._base)
            limits = httpx.Timeout(timeout, connect=5)
            with httpx.stream(method, self._base + path, headers=headers, timeout=limits, **options) as response:
                if not response.is_success:
                    raise _refusal(response)
                yield response
        except PlaintextRefused as refusal:
            raise UserError(str(refusal)) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # A monitor's own port answers a TLS handshake in plain HTTP.
            advice = ". If it has no TLS, begin its URL with http://" if _NO_TLS.search(str(error)) else ""
            kind = Unconfirmed if isinstance(error, _AFTER_SENDING) else UserError
            raise kind(f"cannot reach a monitor at {self.url}: {error}{advice}") from None


def without_user(url: str) -> str:
    return re.sub(r"://[^/]*@", "://", url, count=1)


def _refusal(response: httpx.Response) -> UserError:
    response.read()
    try:
        detail, recorded = str(response.json()["detail"]), response.json().get("recorded")
    except (ValueError, KeyError, TypeError):
        url = without_user(str(response.url.copy_with(query=None)))
        detail = f"{url} answered {response.status_code} {response.reason_phrase}"
        recorded = "unknown" if response.is_server_error else "no"  # A proxy may have given up waiting.
    return (Unconfirmed if recorded == "unknown" else UserError)(detail)
