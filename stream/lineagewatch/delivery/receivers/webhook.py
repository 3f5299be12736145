"""The JSON webhook, signed as Standard Webhooks (standardwebhooks.com) specifies."""

import hmac
import time
from base64 import b64encode
from http import HTTPStatus

import httpx

from lineagewatch.delivery.http import Undelivered, send
from lineagewatch.delivery.notifications import Notification, notification_of
from lineagewatch.delivery.site import Site


def send_webhook(client: httpx.Client, url: str, key: bytes, site: Site, notification: Notification) -> None:
    """A body that the receiver finds too large is sent in halves, each with an id of its own."""
    body, timestamp = notification.model_dump_json().encode(), str(int(time.time()))
    signature = hmac.digest(key, f"{notification.id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": notification.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
    try:
        send(client, "POST", url, content=body, headers=headers)
    except Undelivered as error:
        middle = len(notification.changes) // 2
        if error.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE or not middle:
            raise
        for half in (notification.changes[:middle], notification.changes[middle:]):
            send_webhook(client, url, key, site, notification_of(half, site))
