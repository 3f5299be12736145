"""Talks to a running monitor."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from lineagewatch.cli.options import DEFAULT_URL
from lineagewatch.common.errors import UserError


class MonitorClient:
    """Calls a monitor's HTTP API. A failure raises UserError, in the monitor's own words where it gave any."""

    def __init__(self, url: str | None) -> None:
        url = url or DEFAULT_URL
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")

    def get(self, path: str, **params: Any) -> Any:
        return self._json("GET", path, params={key: value for key, value in params.items() if value is not None})

    def post(self, path: str, body: Any) -> Any:
        return self._json("POST", path, json=body)

    def _json(self, method: str, path: str, **options: Any) -> Any:
        with self.stream(method, path, **options) as response:
            try:
                return response.json() if response.read() else None
            except ValueError:
                raise UserError(f"{self.url} did not answer in JSON: is it a Lineagewatch monitor?") from None

    @contextmanager
    def stream(self, method: str, path: str, timeout: float | None = 120, **options: Any) -> Iterator[httpx.Response]:
        read, write = os.environ.get("LINEAGEWATCH_TOKEN"), os.environ.get("LINEAGEWATCH_WRITE_TOKEN")
        token = (read or write) if method == "GET" else (write or read)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            limits = httpx.Timeout(timeout, connect=5)
            with httpx.stream(method, self.url + path, headers=headers, timeout=limits, **options) as response:
                if not response.is_success:
                    raise UserError(_detail(response))
                yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UserError(f"cannot reach a monitor at {self.url}: {error}") from None


def _detail(response: httpx.Response) -> str:
    response.read()
    try:
        return str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        return f"{response.url.copy_with(query=None)} answered {response.status_code} {response.reason_phrase}"
