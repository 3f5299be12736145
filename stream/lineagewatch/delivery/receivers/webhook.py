"""Sends notifications as JSON, signed as Standard Webhooks (standardwebhooks.com) specifies."""

from http import HTTPStatus

import httpx

from lineagewatch.delivery import http
from lineagewatch.delivery.notifications import Notification, notification_of
from lineagewatch.delivery.parts import in_parts
from lineagewatch.delivery.receivers.base import Receiver
from lineagewatch.delivery.settings import ReceiverSettings
from lineagewatch.delivery.signing import signed_headers
from lineagewatch.delivery.site import Site

_MOST_BYTES = 4_000_000


class WebhookReceiver(Receiver):
    """Posts each notification, in parts if it is very large. A part that is refused as too large goes in halves."""

    def __init__(self, settings: ReceiverSettings, client: httpx.Client, site: Site) -> None:
        super().__init__(settings, client, site)
        self._taken: set[str] = set()  # the parts of the notification under way that a retry need not repeat

    def send(self, notification: Notification) -> None:
        for part in in_parts(notification, _MOST_BYTES):
            if part.id not in self._taken:
                self._post(part)
                self._taken.add(part.id)
        self._taken.clear()

    def _post(self, notification: Notification) -> None:
        body = notification.model_dump_json().encode()
        url = self.settings.url.get_secret_value()
        try:
            http.send(self.client, "POST", url, content=body, headers=self._headers(notification.id, body))
        except http.Undelivered as error:
            middle = len(notification.changes) // 2
            if error.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE or not middle:
                raise
            page_is_owed = notification.page
            for changes in (notification.changes[:middle], notification.changes[middle:]):
                half = notification_of(changes, self.site)
                half.part, half.parts, half.page = notification.part, notification.parts, half.page and page_is_owed
                self._post(half)
                page_is_owed = page_is_owed and not half.page

    def _headers(self, notification_id: str, body: bytes) -> dict[str, str]:
        assert self.settings.secret, "the settings refuse a webhook without a secret"
        return signed_headers(self.settings.secret, notification_id, body)
