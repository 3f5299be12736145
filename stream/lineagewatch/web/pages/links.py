"""Builds addresses within the site, which a proxy may serve under the path of the external URL."""

from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from fastapi import Request

from lineagewatch.web.settings import WebSettings

_KEY_OF_PAGE = {"dataset": "name", "job": "name", "erasure": "id"}


class Links:
    def __init__(self, request: Request) -> None:
        settings: WebSettings = request.app.state.settings
        self._request, self._prefix = request, urlsplit(settings.base_url).path
        #: Where a command finds this monitor.
        self.base = settings.base_url if settings.external_url else str(request.base_url).rstrip("/")

    def __call__(self, path: str, /, **params: Any) -> str:
        query = urlencode({key: value for key, value in params.items() if value not in (None, "")}, doseq=True)
        return f"{self._prefix}{path}?{query}" if query else f"{self._prefix}{path}"

    def to(self, page: str, name: str) -> str:
        """Return the address of a named thing's page. The name goes in the query, where slashes and dots are safe."""
        return self(f"/{page}", **{_KEY_OF_PAGE[page]: name})

    def alert(self, fingerprint: str) -> str:
        return self(f"/alerts/{quote(fingerprint, safe='')}")

    def here(self, **changed: str | None) -> str:
        """Return this page's address with some parameters changed. None takes one away."""
        given = self._request.query_params
        kept = {key: given.getlist(key) for key in given}
        return self(quote(self._request.scope["path"]), **{**kept, "done": None, **changed})

    def after(self, cursor: str | None) -> str:
        """Return the address of this list's next page."""
        return self.here(after=cursor)
