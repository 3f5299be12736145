"""The settings of the HTTP server, with who may use a monitor and in which roles."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

from lineagewatch.common.files import read_secret
from lineagewatch.reports.bundle import SigningSettings
from lineagewatch_emit import is_loopback

UserRole = Literal["viewer", "on-call", "privacy", "emitter"]
#: To read, to send events, to acknowledge or silence alerts, and to put on record what bears on a verdict.
Right = Literal["read", "send", "handle", "declare"]

RIGHTS: dict[UserRole, frozenset[Right]] = {
    "viewer": frozenset({"read"}),
    "on-call": frozenset({"read", "handle"}),
    "privacy": frozenset({"read", "handle", "declare"}),
    "emitter": frozenset({"send"}),
}
LONGEST_NAME = 200
_SHORTEST_TOKEN = 16

_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):(\d{1,5})", re.ASCII)


@dataclass(frozen=True)
class Identity:
    """Whoever made a request. Without a name, it is anybody who has one of the shared tokens, or needs none."""

    roles: frozenset[UserRole] = frozenset()
    name: str | None = None

    def may(self, right: Right) -> bool:
        return any(right in RIGHTS[role] for role in self.roles)


def roles_with(right: Right) -> str:
    return " or ".join(role for role, rights in RIGHTS.items() if right in rights)


def _checked_token(token: SecretStr | None) -> SecretStr | None:
    """Check that the token fits in a header. An empty one is unset, and a file's last newline is dropped."""
    text = token.get_secret_value().strip() if token else ""
    if not re.fullmatch(r"[!-~]*", text):
        raise ValueError("a token is printable ASCII without spaces")
    return SecretStr(text) if text else None


_Token = Annotated[SecretStr | None, AfterValidator(_checked_token)]


class User(BaseModel):
    """A person or a program, known by a token of their own or by the name that a trusted proxy sends."""

    model_config = ConfigDict(extra="forbid")

    #: Whom the record names.
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_NAME)]
    #: What they may do.
    roles: list[UserRole] = Field(min_length=1)
    #: Their own token, of at least 16 characters. It is needed unless a proxy names them.
    token: _Token = None
    #: A file that holds the token.
    token_file: Path | None = None

    @model_validator(mode="after")
    def _has_a_fit_token(self) -> Self:
        if self.token_file:
            if self.token:
                raise ValueError("both token and token_file are set: keep one")
            self.token, self.token_file = _checked_token(SecretStr(read_secret(self.token_file))), None
        if self.token and len(self.token) < _SHORTEST_TOKEN:
            raise ValueError(
                f"a named token has at least {_SHORTEST_TOKEN} characters (`openssl rand -hex 24` makes one)"
            )
        return self


class ListenAddress(NamedTuple):
    host: str  # without brackets
    port: int


def split_address(listen: str) -> ListenAddress:
    """Split an address into host and port, or raise ValueError."""
    if not (match := _ADDRESS.fullmatch(listen)) or int(match[3]) > 65535:
        raise ValueError(f"{listen!r} is not an address such as 127.0.0.1:9480 or [::1]:9480")
    return ListenAddress(match[1] or match[2], int(match[3]))


class WebSettings(SigningSettings, BaseModel):
    #: The HTTP address. Any but loopback needs `token`, `users` or `user_header`.
    listen: str = "127.0.0.1:9480"
    #: Where links in notifications point. By default, to `listen`.
    external_url: str | None = None
    #: With it, every request needs a token. Alone, it leaves the monitor read-only.
    token: _Token = None
    #: A shared token that can write, and read.
    write_token: _Token = None
    #: Serve `/metrics` without a token.
    open_metrics: bool = False
    #: People and programs with names and roles. With them or with `user_header`, every request needs an identity.
    users: list[User] = []
    #: The header in which a proxy names the user whom it has signed in.
    user_header: str | None = None
    #: The addresses or networks from which `user_header` is believed.
    trusted_proxies: list[IPvAnyNetwork] = []
    #: The header in which that proxy lists the user's groups.
    groups_header: str | None = None
    #: The roles of each group.
    group_roles: dict[str, list[UserRole]] = {}
    #: The roles of everybody whom the proxy names.
    proxy_roles: list[UserRole] = ["viewer"]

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

    @model_validator(mode="after")
    def _tells_people_apart(self) -> Self:
        if bool(self.user_header) != bool(self.trusted_proxies):
            raise ValueError("user_header and trusted_proxies go together: only a proxy at one of those may name users")
        if (self.groups_header or self.group_roles) and not (self.user_header and self.groups_header):
            raise ValueError("roles by group need user_header and groups_header")
        names: set[str] = set()
        tokens = {token for token in (self.token, self.write_token) if token}
        for user in self.users:
            if user.name.casefold() in names:
                raise ValueError(f"users: {user.name} is listed twice")
            if user.token is None and not self.user_header:
                raise ValueError(f"users: {user.name} needs a token or a token_file, since no proxy names users")
            if user.token in tokens:
                raise ValueError(f"users: the token of {user.name} is in use already, and so would prove no name")
            names.add(user.name.casefold())
            if user.token:
                tokens.add(user.token)
        return self

    @property
    def knows_people(self) -> bool:
        return bool(self.users or self.user_header)

    @model_validator(mode="after")
    def _is_protected(self) -> Self:
        if self.token is None and not self.knows_people and not is_loopback(split_address(self.listen).host):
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
