"""Who may ask what. It stands before every route, and takes whatever is not GET or HEAD for a write."""

from base64 import b64decode
from collections.abc import Callable
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lineagewatch.common.text import one_line
from lineagewatch.queries.policy.simulate import SIMULATION_PATH
from lineagewatch.web.settings import LONGEST_NAME, RIGHTS, Identity, Right, WebSettings, roles_with, split_address
from lineagewatch_emit import is_loopback

_READER = Identity(frozenset({"viewer"}))
_WRITER = Identity(frozenset(RIGHTS))

#: Where the pages' forms are posted.
FORMS = "/do/"

_HEALTH_CHECKS = ("/healthz", "/readyz")
_ON_EVERY_RESPONSE = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a browser would not say that a form was ours.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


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


class Access:
    def __init__(self, app: ASGIApp, settings: WebSettings, refuse: Callable[[Scope, HTTPException], ASGIApp]) -> None:
        self._app, self._settings, self._refuse = app, settings, refuse
        self._on_loopback = is_loopback(split_address(settings.listen).host)
        public = urlsplit(settings.base_url)
        self._public_host, self._public_origin = public.hostname, f"{public.scheme}://{public.netloc}".lower()
        self._open_paths = set(_HEALTH_CHECKS)
        if settings.open_metrics:
            self._open_paths.add("/metrics")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _ON_EVERY_RESPONSE.items():
                    headers.setdefault(name, value)
            await send(message)

        app, headers = self._app, Headers(scope=scope)
        try:
            self._check_host(headers)
            scope.setdefault("state", {})["identity"] = self._admit(scope, headers)
        except HTTPException as refusal:
            app = self._refuse(scope, refusal)
        return await app(scope, receive, send_protected)

    def _check_host(self, headers: Headers) -> None:
        """Refuse a request that is addressed to a foreign host name.

        A foreign page can point its own name at loopback, but cannot change the name that it sends.
        """
        try:
            host = urlsplit(f"//{headers.get('host', '')}").hostname or ""
        except ValueError:
            host = ""
        if self._on_loopback and not is_loopback(host) and host != self._public_host:
            raise HTTPException(421, "this monitor does not go by that name; behind a proxy, set its external URL")

    def _admit(self, scope: Scope, headers: Headers) -> Identity:
        """Return who is asking, or raise HTTPException."""
        path, reads = scope["path"], scope.get("method") in ("GET", "HEAD")
        is_form = not reads and path.startswith(FORMS)
        if reads:
            _check_link(headers)
        elif is_form:
            self._check_own_page(headers)
        elif "origin" in headers:
            raise HTTPException(403, "no web page may write to a monitor's API")
        peer, _ = scope.get("client") or ("", 0)
        proven = identify(self._settings, headers, peer, with_password=reads or is_form)
        identity = proven or anybody(self._settings)
        if reads or is_form:  # A form checks the role itself, so that it can keep what was typed.
            if not (reads and path in self._open_paths):
                self._check_read(identity, headers, is_proven=proven is not None)
            return identity
        self._check_write(identity, right_to_post(path), is_proven=proven is not None)
        # Another site's form cannot send this type, and its script needs a preflight that we never grant.
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "a write needs the header `Content-Type: application/json`")
        return identity

    def _check_own_page(self, headers: Headers) -> None:
        """Refuse a form that stood on another site. No page can forge the two headers in which a browser says so."""
        if site := headers.get("sec-fetch-site"):
            is_own = site == "same-origin"
        else:  # Browsers send that only over HTTPS and to loopback.
            host = headers.get("host", "")
            is_own = headers.get("origin") in (self._public_origin, f"http://{host}", f"https://{host}")
        if not is_own:
            raise HTTPException(
                403, "a form counts only if it comes from this monitor's own pages, at its external URL"
            )

    def _check_read(self, identity: Identity, headers: Headers, is_proven: bool) -> None:
        if identity.may("read"):
            return
        if is_proven:
            raise _lacks_role(identity, "read")
        # Basic makes a browser ask, and then remember.
        scheme = "Basic" if "text/html" in headers.get("accept", "") else "Bearer"
        raise HTTPException(
            401,
            "this monitor needs its token: set LINEAGEWATCH_TOKEN, send `Authorization: Bearer TOKEN` or, "
            "in a browser, give it as the password, with any user name",
            {"WWW-Authenticate": f'{scheme} realm="Lineagewatch"'},
        )

    def _check_write(self, identity: Identity, right: Right, is_proven: bool) -> None:
        if identity.may(right):
            return
        if identity.name:
            raise _lacks_role(identity, right)
        if self._settings.write_token is None and not self._settings.knows_people:
            raise HTTPException(403, "this monitor is read-only: it was started without LINEAGEWATCH_WRITE_TOKEN")
        needed = f"a token with the role {roles_with(right)}" if self._settings.knows_people else "the write token"
        raise HTTPException(
            403 if is_proven else 401,
            f"writing needs {needed}: set LINEAGEWATCH_WRITE_TOKEN, or send `Authorization: Bearer TOKEN`",
            {"WWW-Authenticate": 'Bearer realm="Lineagewatch"'},
        )


def _check_link(headers: Headers) -> None:
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if foreign and headers.get("sec-fetch-dest") != "document":
        raise HTTPException(403, "another site's page may link to a monitor, and nothing more")


def right_to_post(path: str) -> Right:
    """Return the right that a write needs. A route that is not named here needs the highest."""
    if path in ("/api/v1/lineage", "/api/v1/lineage/batch"):
        return "send"
    if path == SIMULATION_PATH:  # It changes nothing, and is a POST only for the size of a policy.
        return "read"
    return "handle" if path.startswith("/api/v1/alerts/") else "declare"


def _lacks_role(identity: Identity, right: Right) -> HTTPException:
    has = ", ".join(sorted(identity.roles)) or "none"
    return HTTPException(403, f"this needs the role {roles_with(right)}, and {identity.name} has: {has}")
