"""Templates to responses."""

import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode, urlsplit

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from lineagewatch.queries.erasure_notes import NO_DATASET_NAMED, deadline_text, observations, outlook
from lineagewatch.rules.erasure.explain.phrases import DECLARED, WITHDRAWN, when
from lineagewatch.rules.registry import KINDS
from lineagewatch.web.settings import WebSettings
from lineagewatch.web.source import MonitorSource

_KEY_OF_PAGE = {"dataset": "name", "job": "name", "erasure": "id"}
#: The page of each kind of alert's subject.
SUBJECT_PAGES = {name: kind.subject for name, kind in KINDS.items()}

_templates = Environment(
    loader=PackageLoader("lineagewatch.web.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"DECLARED": DECLARED, "WITHDRAWN": WITHDRAWN, "NO_DATASET_NAMED": NO_DATASET_NAMED}
_templates.filters |= {
    "when": lambda time: when(time) if time else "",
    "number": "{:,}".format,
    "with_code": lambda text: Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text)))),
    "breakable": lambda name: Markup("<wbr>").join(re.split(r"(?<=[/.])(?=[^/.])", name)),
    "deadline": deadline_text,
    "observations": observations,
    "outlook": outlook,
    "words": lambda name: name.replace("_", " "),
}


class Links:
    """Builds addresses within the site, which a proxy may serve under the path of the external URL."""

    def __init__(self, request: Request) -> None:
        settings: WebSettings = request.app.state.settings
        self._request, self._prefix = request, urlsplit(settings.base_url).path

    def __call__(self, path: str, /, **params: Any) -> str:
        query = urlencode({key: value for key, value in params.items() if value not in (None, "")}, doseq=True)
        return f"{self._prefix}{path}?{query}" if query else f"{self._prefix}{path}"

    def to(self, page: str, name: str) -> str:
        """Return the address of a named thing's page. The name goes in the query, where slashes and dots are safe."""
        return self(f"/{page}", **{_KEY_OF_PAGE[page]: name})

    def after(self, cursor: str | None) -> str:
        """Return the address of this list's next page."""
        given = self._request.query_params
        return self(self._request.url.path, **{**{key: given.getlist(key) for key in given}, "after": cursor})


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Render a page, with a warning if it may be incomplete. Pass the answer's own `basis` where there is one."""
    monitor = request.app.state.monitor
    common = {
        "basis": MonitorSource(monitor).basis(),
        "policy_error": monitor.status().policy_error,
        "url": Links(request),
        "asked": request.query_params,
        "now": datetime.now(UTC),
        "subject_pages": SUBJECT_PAGES,
    }
    return HTMLResponse(_templates.get_template(template).render(common | values), status)
