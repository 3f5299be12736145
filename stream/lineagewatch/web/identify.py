"""Finds out who made a request: by a named token, a shared token, or the word of a trusted proxy."""

from base64 import b64decode
from hmac import compare_digest
from ipaddress import ip_address

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from lineagewatch.common.text import one_line
from lineagewatch.web.people import LONGEST_NAME, RIGHTS, Identity
from lineagewatch.web.settings import WebSettings

_READER = Identity(frozenset({"viewer"}))
_WRITER = Identity(frozenset(RIGHTS))


def identify(settings: WebSettings, headers: Headers, peer: str, with_password: bool) -> Identity | None:
    """Return the identity that the request proves, if any. A token goes before the proxy's word.

    `with_password` accepts a token as the password of Basic, which a browser adds to requests by itself.
    """
    given = _credentials(headers, "bearer") or (_password(headers) if with_password else b"")
    for user in settings.users:
        if _matches(given, user.token):
            return Identity(frozenset(user.roles), user.name)
    if _matches(given, settings.write_token):
        return _WRITER
    if _matches(given, settings.token):
        return _READER
    return _named_by_proxy(settings, headers) if _is_trusted(settings, peer) else None


def anybody(settings: WebSettings) -> Identity:
    """Return what a request may do that proves no identity."""
    if settings.token or settings.knows_people:
        return Identity()
    return _READER if settings.write_token else _WRITER


def _is_trusted(settings: WebSettings, peer: str) -> bool:
    try:
        return any(ip_address(peer) in network for network in settings.trusted_proxies)
    except ValueError:
        return False


def _named_by_proxy(settings: WebSettings, headers: Headers) -> Identity | None:
    names = _values(headers, settings.user_header)
    if len(names) > 1:
        raise HTTPException(400, f"{settings.user_header} came twice: the proxy must replace it, and not add to it")
    if not names or not (name := one_line(names[0]).strip()):
        return None
    if len(name) > LONGEST_NAME:
        raise HTTPException(400, f"{settings.user_header} is longer than {LONGEST_NAME} characters")
    roles = set(settings.proxy_roles)
    for listed in _values(headers, settings.groups_header):
        for group in listed.split(","):
            roles.update(settings.group_roles.get(group.strip(), ()))
    for user in settings.users:
        if user.name.casefold() == name.casefold():
            return Identity(frozenset(roles.union(user.roles)), user.name)
    return Identity(frozenset(roles), name)


def _values(headers: Headers, name: str | None) -> list[str]:
    """Return a header's values. Proxies send UTF-8, which the server has read as Latin-1."""
    return [value.encode("latin-1").decode(errors="replace") for value in headers.getlist(name)] if name else []


def _credentials(headers: Headers, scheme: str) -> bytes:
    given, _, credentials = headers.get("authorization", "").partition(" ")
    return credentials.strip().encode("latin-1") if given.lower() == scheme else b""


def _password(headers: Headers) -> bytes:
    try:
        return b64decode(_credentials(headers, "basic")).partition(b":")[2]
    except ValueError:
        return b""


def _matches(given: bytes, token: SecretStr | None) -> bool:
    return token is not None and compare_digest(given, token.get_secret_value().encode())
