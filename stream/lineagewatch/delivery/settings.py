"""Holds the settings that say where alerts go. No message here repeats a URL, since a URL may be the secret."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Annotated, Literal, Self

import httpx
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, model_validator

from lineagewatch.common.times import DAY, MINUTE, SECOND
from lineagewatch.policy.model import Duration, Texts
from lineagewatch.rules.base import Severity

_KEY_PREFIX = "whsec_"


def _http_url(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
        usable = url.scheme in ("http", "https") and bool(url.host) and 0 < (url.port or 80) < 65536
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise ValueError("expected a URL that starts with http:// or https://")
    return text.strip()


def signing_key(secret: SecretStr) -> bytes:
    """Return a secret's bytes. It is base64 after `whsec_`, as Standard Webhooks writes it, or else plain text."""
    text = secret.get_secret_value()
    try:
        key = (
            b64decode(text.removeprefix(_KEY_PREFIX), validate=True) if text.startswith(_KEY_PREFIX) else text.encode()
        )
    except ValueError:
        raise ValueError(f"what follows {_KEY_PREFIX} must be base64") from None
    if not key:
        raise ValueError("the secret is empty")
    return key


def _usable_secret(secret: SecretStr | None) -> SecretStr | None:
    if secret is not None:
        signing_key(secret)
    return secret


def _secret_url(url: SecretStr | None) -> SecretStr | None:
    return None if url is None else SecretStr(_http_url(url.get_secret_value()))


ReceiverType = Literal["webhook", "slack"]
OptionalUrl = Annotated[SecretStr | None, AfterValidator(_secret_url)]
OptionalSecret = Annotated[SecretStr | None, AfterValidator(_usable_secret)]


class ReceiverSettings(BaseModel):
    """Names a webhook or a Slack channel, and says which alerts it takes."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    #: Its progress is kept under this name.
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    #: How it is told.
    type: ReceiverType
    #: Where it listens.
    url: Annotated[SecretStr, AfterValidator(_secret_url)]
    #: Signs a webhook's requests. A webhook needs it.
    secret: OptionalSecret = None
    #: It takes the alerts whose owner matches one of these globs, in any letter case. With none, it takes all.
    owners: Texts = ()
    #: It takes the alerts that no receiver's `owners` claims.
    fallback: bool = False
    #: The least that it takes.
    severity: Severity = "warning"

    @model_validator(mode="after")
    def _only_webhooks_are_signed(self) -> Self:
        if self.type == "webhook" and self.secret is None:
            raise ValueError(f"the webhook {self.name!r} needs a `secret` to sign with")
        if self.type == "slack" and self.secret is not None:
            raise ValueError(f"the Slack receiver {self.name!r} takes no `secret`: its URL is one")
        return self


class DeliverySettings(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    #: The URL of every instance of an Alertmanager cluster.
    alertmanager: list[Annotated[str, AfterValidator(_http_url)]] = Field([], repr=False)
    #: A webhook that takes every alert, as the receiver `webhook`.
    webhook_url: OptionalUrl = None
    #: Signs the requests to `webhook_url`.
    webhook_secret: OptionalSecret = None
    #: A Slack incoming webhook that takes every alert, as the receiver `slack`.
    slack_url: OptionalUrl = None
    #: A webhook that is told when a request ends or opens again.
    ticket_url: OptionalUrl = None
    #: Signs the requests to `ticket_url`.
    ticket_secret: OptionalSecret = None
    #: `ticket_url` is told once a request has stayed complete for this long.
    ticket_wait: Duration = Field(5 * MINUTE, validate_default=False)
    #: Webhooks and Slack channels, routed by owner and severity.
    receivers: list[ReceiverSettings] = []
    #: Receivers are told once no alert has changed for this long.
    group_wait: Duration = Field(5 * SECOND, validate_default=False)
    #: A flood of updates that ask nothing new is gathered for this long.
    update_wait: Duration = Field(DAY, validate_default=False)

    @model_validator(mode="after")
    def _receivers_are_distinct(self) -> Self:
        if (self.webhook_url is None) != (self.webhook_secret is None):
            raise ValueError("webhook_url and webhook_secret (LINEAGEWATCH_WEBHOOK_SECRET) go together")
        if (self.ticket_url is None) != (self.ticket_secret is None):
            raise ValueError("ticket_url and ticket_secret (LINEAGEWATCH_TICKET_SECRET) go together")
        names = [receiver.name for receiver in self.all_receivers()]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"two receivers are named {repeated[0]!r}")
        return self

    def secret_urls(self) -> Iterator[tuple[str, str]]:
        """Yield each URL that is or holds a secret, after the words for it."""
        for receiver in self.all_receivers():
            yield f"the URL of the receiver {receiver.name!r}, which is a secret,", receiver.url.get_secret_value()
        if self.ticket_url:
            yield "ticket_url, which is a secret,", self.ticket_url.get_secret_value()
        for url in self.alertmanager:
            if httpx.URL(url).userinfo or httpx.URL(url).query:
                yield "the credentials in the alertmanager URL", url

    def all_receivers(self) -> list[ReceiverSettings]:
        simple = []
        if self.webhook_url:
            simple.append(
                ReceiverSettings(name="webhook", type="webhook", url=self.webhook_url, secret=self.webhook_secret)
            )
        if self.slack_url:
            simple.append(ReceiverSettings(name="slack", type="slack", url=self.slack_url))
        return [*simple, *self.receivers]
