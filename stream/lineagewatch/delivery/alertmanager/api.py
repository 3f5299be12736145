"""Calls Alertmanager's v2 API."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, TypeAdapter, ValidationError

from lineagewatch.alerts.model import Suppression
from lineagewatch.delivery.alertmanager.state import Labels
from lineagewatch.delivery.http import Undelivered, parse_date, request, send
from lineagewatch.delivery.notifications import handling_in_words

Answer = TypeVar("Answer")

_ALERTS_A_REQUEST = 500
_OURS = "[lineagewatch] "


class _Alert(BaseModel):
    labels: dict[str, str]


class _Matcher(BaseModel):
    name: str
    value: str


class _Silence(BaseModel):
    id: str
    comment: str
    status: dict[str, str]
    matchers: list[_Matcher]


class SilenceKey(NamedTuple):
    """Tells one of our silences from another."""

    fingerprint: str
    comment: str


def silence_comment(handling: Suppression) -> str:
    return _OURS + handling_in_words(handling)


class AlertmanagerApi:
    """Reads and writes one estate's alerts and silences. Every method raises Undelivered if it fails."""

    def __init__(self, client: httpx.Client, url: str, estate: str) -> None:
        self._client = client
        self._url = url.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2"
        self._scope = {"service": "lineagewatch", "estate": estate}
        #: The `Date` of the last list of alerts or silences.
        self.answer_date: datetime | None = None

    def _get(self, path: str, shape: type[Answer]) -> Answer:
        filters = [f"{name}={json.dumps(value)}" for name, value in self._scope.items()]
        with request(self._client, "GET", self._url + path, params={"filter": filters}) as response:
            self.answer_date = parse_date(response.headers.get("Date", ""))
            try:
                return TypeAdapter(shape).validate_json(response.read())
            except ValidationError:
                raise Undelivered("its answer is not Alertmanager's") from None

    def alerts(self) -> set[Labels]:
        return {frozenset(alert.labels.items()) for alert in self._get("/alerts", list[_Alert])}

    def post(self, alerts: Sequence[dict[str, Any]]) -> None:
        for start in range(0, len(alerts), _ALERTS_A_REQUEST):
            send(self._client, "POST", f"{self._url}/alerts", json=alerts[start : start + _ALERTS_A_REQUEST])

    def silences(self) -> dict[str, SilenceKey]:
        """Return, by id, the silences in force that a monitor made. People's own are left alone."""
        return {
            silence.id: SilenceKey(matcher.value, silence.comment)
            for silence in self._get("/silences", list[_Silence])
            if silence.comment.startswith(_OURS) and silence.status.get("state") != "expired"
            for matcher in silence.matchers
            if matcher.name == "fingerprint"
        }

    def silence(self, fingerprint: str, handling: Suppression, now: datetime, until: datetime) -> None:
        """Add a silence. `now` and `until` are by Alertmanager's clock."""
        matched = {**self._scope, "fingerprint": fingerprint}
        silence = {
            "matchers": [{"name": name, "value": value, "isRegex": False} for name, value in matched.items()],
            # Alertmanager moves a start in its past up to its own clock; one in its future would let a page through.
            "startsAt": (now - timedelta(hours=1)).isoformat(),
            "endsAt": until.isoformat(),
            "createdBy": handling.by,
            "comment": silence_comment(handling),
        }
        send(self._client, "POST", f"{self._url}/silences", json=silence)

    def expire(self, silence_id: str) -> None:
        send(self._client, "DELETE", f"{self._url}/silence/{quote(silence_id, safe='')}")
