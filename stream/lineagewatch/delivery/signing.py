"""Signs a webhook's request as Standard Webhooks (standardwebhooks.com) specifies."""

import hmac
import time
from base64 import b64encode

from pydantic import SecretStr

from lineagewatch.delivery.settings import signing_key


def signed_headers(secret: SecretStr, message_id: str, body: bytes) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signed = f"{message_id}.{timestamp}.".encode() + body
    signature = hmac.digest(signing_key(secret), signed, "sha256")
    return {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
