"""Who may ask what. It stands before every route, and takes whatever is not GET or HEAD for a write."""

from base64 import b64decode
from hmac import compare_digest
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lineagewatch.web.settings import WebSettings, is_loopback, split_address

_HEALTH_CHECKS = ("/healthz", "/readyz")
_ON_EVERY_RESPONSE = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Access:
    def __init__(self, app: ASGIApp, settings: WebSettings) -> None:
        self._app, self._settings = app, settings
        self._on_loopback = is_loopback(split_address(settings.listen).host)
        self._public_host = urlsplit(settings.base_url).hostname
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
            if scope.get("method") in ("GET", "HEAD"):
                self._check_read(scope["path"], headers)
            else:
                self._check_write(headers)
        except HTTPException as refusal:
            app = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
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

    def _check_read(self, path: str, headers: Headers) -> None:
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign and headers.get("sec-fetch-dest") != "document":
            raise HTTPException(403, "another site's page may link to a monitor, and nothing more")
        if self._settings.token is None or path in self._open_paths:
            return
        if _is_one_of(_bearer(headers) or _password(headers), self._settings.token, self._settings.write_token):
            return
        # Basic makes a browser ask, and then remember.
        scheme = "Basic" if "text/html" in headers.get("accept", "") else "Bearer"
        raise HTTPException(
            401,
            "this monitor needs its token: set LINEAGEWATCH_TOKEN, send `Authorization: Bearer TOKEN` or, "
            "in a browser, give it as the password, with any user name",
            {"WWW-Authenticate": f'{scheme} realm="Lineagewatch"'},
        )

    def _check_write(self, headers: Headers) -> None:
        if "origin" in headers:
            raise HTTPException(403, "no web page may write to a monitor")
        token, write_token = self._settings.token, self._settings.write_token
        # Never Basic, which a browser would add by itself.
        if (token or write_token) and not _is_one_of(given := _bearer(headers), write_token):
            if write_token is None:
                raise HTTPException(403, "this monitor is read-only: it was started without LINEAGEWATCH_WRITE_TOKEN")
            raise HTTPException(
                403 if _is_one_of(given, token) else 401,
                "writing needs the write token: set LINEAGEWATCH_WRITE_TOKEN, or send `Authorization: Bearer TOKEN`",
                {"WWW-Authenticate": 'Bearer realm="Lineagewatch"'},
            )
        # No form can send this type, and a script must ask first.
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "a write needs the header `Content-Type: application/json`")


def _credentials(headers: Headers, scheme: str) -> bytes:
    given, _, credentials = headers.get("authorization", "").partition(" ")
    return credentials.strip().encode("latin-1") if given.lower() == scheme else b""


def _bearer(headers: Headers) -> bytes:
    return _credentials(headers, "bearer")


def _password(headers: Headers) -> bytes:
    try:
        return b64decode(_credentials(headers, "basic")).partition(b":")[2]
    except ValueError:
        return b""


def _is_one_of(given: bytes, *tokens: SecretStr | None) -> bool:
    return any(compare_digest(given, token.get_secret_value().encode()) for token in tokens if token)
