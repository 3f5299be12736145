"""Who may use a monitor, and in which roles."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, StringConstraints, model_validator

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


@dataclass(frozen=True)
class Identity:
    """Whoever made a request. Without a name, it is anybody who has one of the shared tokens, or needs none."""

    roles: frozenset[UserRole] = frozenset()
    name: str | None = None

    def may(self, right: Right) -> bool:
        return any(right in RIGHTS[role] for role in self.roles)


def roles_with(right: Right) -> str:
    return " or ".join(role for role, rights in RIGHTS.items() if right in rights)


def checked_token(token: SecretStr | None) -> SecretStr | None:
    """Check that the token fits in a header. An empty one is unset, and a file's last newline is dropped."""
    text = token.get_secret_value().strip() if token else ""
    if not re.fullmatch(r"[!-~]*", text):
        raise ValueError("a token is printable ASCII without spaces")
    return SecretStr(text) if text else None


class User(BaseModel):
    """A person or a program, known by a token of their own or by the name that a trusted proxy sends."""

    model_config = ConfigDict(extra="forbid")

    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_NAME)]
    roles: list[UserRole] = Field(min_length=1)
    token: Annotated[SecretStr | None, AfterValidator(checked_token)] = None
    token_file: Path | None = None

    @model_validator(mode="after")
    def _has_a_fit_token(self) -> Self:
        if self.token_file:
            if self.token:
                raise ValueError("both token and token_file are set: keep one")
            try:
                self.token = checked_token(SecretStr(self.token_file.read_text(encoding="utf-8-sig")))
            except (OSError, UnicodeDecodeError) as error:
                raise ValueError(f"cannot read {self.token_file}: {getattr(error, 'strerror', 'not UTF-8')}") from None
            if self.token is None:
                raise ValueError(f"{self.token_file} is empty")
            self.token_file = None
        if self.token and len(self.token) < _SHORTEST_TOKEN:
            raise ValueError(
                f"a named token has at least {_SHORTEST_TOKEN} characters (`openssl rand -hex 24` makes one)"
            )
        return self
