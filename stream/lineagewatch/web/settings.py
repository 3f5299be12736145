"""The settings of the HTTP server."""

import re
from ipaddress import ip_address
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, SecretStr, field_validator, model_validator

_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):(\d{1,5})", re.ASCII)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class ListenAddress(NamedTuple):
    host: str  # without brackets
    port: int


def split_address(listen: str) -> ListenAddress:
    """Split an address into host and port, or raise ValueError."""
    if not (match := _ADDRESS.fullmatch(listen)) or int(match[3]) > 65535:
        raise ValueError(f"{listen!r} is not an address such as 127.0.0.1:9480 or [::1]:9480")
    return ListenAddress(match[1] or match[2], int(match[3]))


class WebSettings(BaseModel):
    listen: str = "127.0.0.1:9480"
    external_url: str | None = None
    #: With it, every request needs a token. Alone, it leaves the monitor read-only.
    token: SecretStr | None = None
    #: Writes need it. It also reads.
    write_token: SecretStr | None = None
    open_metrics: bool = False

    @field_validator("listen")
    @classmethod
    def _is_an_address(cls, listen: str) -> str:
        split_address(listen)
        return listen

    @field_validator("external_url")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        if url and (urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname):
            raise ValueError(f"{url!r} is not a URL such as https://lineagewatch.example.com")
        return url or None

    @field_validator("token", "write_token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        """Check that the token fits in a header. An empty one is unset, and a file's last newline is dropped."""
        text = token.get_secret_value().strip() if token else ""
        if not re.fullmatch(r"[!-~]*", text):
            raise ValueError("a token is printable ASCII without spaces")
        return SecretStr(text) if text else None

    @model_validator(mode="after")
    def _is_protected(self) -> Self:
        if self.token is None and not is_loopback(split_address(self.listen).host):
            raise ValueError(
                f"listening on {self.listen} needs a token: set LINEAGEWATCH_TOKEN, and LINEAGEWATCH_WRITE_TOKEN "
                "if anybody is to write (`openssl rand -hex 24` makes one)"
            )
        if self.token is not None and self.token == self.write_token:
            raise ValueError("LINEAGEWATCH_WRITE_TOKEN must differ from LINEAGEWATCH_TOKEN, or every reader can write")
        return self

    @property
    def base_url(self) -> str:
        """Return the URL to which links in notifications point."""
        return (self.external_url or f"http://{self.listen}").rstrip("/")
