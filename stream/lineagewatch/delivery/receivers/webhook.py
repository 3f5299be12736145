"""Sends notifications as JSON, signed as Standard Webhooks (standardwebhooks.com) specifies."""

import hmac
import time
from base64 import b64encode
from http import HTTPStatus

from lineagewatch.delivery import http
from lineagewatch.delivery.notifications import Notification, notification_of
from lineagewatch.delivery.receivers.base import Receiver
from lineagewatch.delivery.settings import signing_key


class WebhookReceiver(Receiver):
    """Posts each notification whole. One that is refused as too large goes in halves, each with an id of its own."""

    def send(self, notification: Notification) -> None:
        body = notification.model_dump_json().encode()
        url = self.settings.url.get_secret_value()
        try:
            http.send(self.client, "POST", url, content=body, headers=self._headers(notification.id, body))
        except http.Undelivered as error:
            middle = len(notification.changes) // 2
            if error.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE or not middle:
                raise
            for half in (notification.changes[:middle], notification.changes[middle:]):
                self.send(notification_of(half, self.site))

    def _headers(self, notification_id: str, body: bytes) -> dict[str, str]:
        assert self.settings.secret, "the settings refuse a webhook without a secret"
        timestamp = str(int(time.time()))
        signed = f"{notification_id}.{timestamp}.".encode() + body
        signature = hmac.digest(signing_key(self.settings.secret), signed, "sha256")
        return {
            "Content-Type": "application/json",
            "webhook-id": notification_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{b64encode(signature).decode()}",
        }
