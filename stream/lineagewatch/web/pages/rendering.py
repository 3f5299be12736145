"""Turns a page's address into a question, and its template into a response, in the pages' own words."""

import re
from datetime import UTC, datetime
from secrets import token_hex
from typing import Any, TypeVar, get_origin
from urllib.parse import quote, unquote, urlencode, urlsplit

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from pydantic import BaseModel, ValidationError

from lineagewatch.common.text import counted
from lineagewatch.common.times import local_time
from lineagewatch.queries.erasures import NO_DATASET_NAMED, backdating, observations, outlook
from lineagewatch.queries.pictures import Sketch, as_svg
from lineagewatch.queries.today import days_left
from lineagewatch.reports.dossier.outcome import TITLES, clock_lines, kept_text, particulars, result_text
from lineagewatch.reports.dossier.searches import search_lines
from lineagewatch.reports.dossier.timing import deadline_text
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.model import DECLARED, WITHDRAWN
from lineagewatch.rules.registry import KINDS
from lineagewatch.web.settings import WebSettings

VERDICTS = {
    "stale": "The events or a search show that this copy still holds the person's data.",
    "unverified": "It may still hold the data: nothing shows that it does, nor that it does not.",
    "exempt": "It need not be erased: it is under a legal hold, is a backup that will expire, or is not personal.",
    "cleared": "The data has gone from it.",
}
_CAUSES = {
    "stale": "Erased data is still in a copy",
    "unverified": "Erased data may still be in a copy",
    "reappeared": "An erased person has come back",
    "not_started": "A request was received, and nothing is erased yet",
    "not_answered": "An access request has not been answered",
    "awaits_identity": "A request waits for proof of identity",
    "not_supported": "No search supports that no data is held",
    "found_after_all": "A person was found, of whom no data was said to be held",
    "not_notified": "A recipient has not been told of an erasure",
    "restored": "A backup with an erased person was read",
    "backup_outlived": "A backup with an erased person has outlived its date",
    "backup_overdue": "A backup is kept for longer than the policy says",
    "dropped": "A job stopped stating its purpose",
    "never_declared": "A job uses personal data with no stated purpose",
    "legal_basis": "A job has no valid legal basis",
    "never_classified": "Nobody has said whose data a dataset holds",
    "classification_lost": "A dataset lost its classification",
    "contradicted": "A dataset's classification is contradicted",
    "not_in_lineage": "A dataset outside lineage holds personal data",
    "purpose": "A job uses data for a purpose that is not allowed",
    "residency": "A job takes data out of its region",
    "never_cleaned": "A dataset is past its retention",
    "unreadable_retention": "A retention cannot be read, and is not enforced",
    "overdue": "A job has gone silent",
    "outdated": "The record has changed since its sign-off",
    "expired": "The record's sign-off is a year old",
    "partial": "The record's sign-off covers only part of it",
    "awaits_confirmation": "The record's new sign-off awaits a second person",
    "never_seen": "An expected job has never reported",
}
# Each begins a sentence that the step's job or datasets complete.
_TASKS = {
    "rotate_backup": "Delete the old backups in",
    "notify": "Send the notice to",
    "await_receipt": "Get a confirmation from",
    "run_erasure": "Complete the erasure run of",
    "start_erasure": "Start erasing for the requests that were only received",
    "cover_sources": "Erase from the required source",
    "correct_name": "Correct the unknown name",
    "erase_source": "Erase from the source",
    "vouch_for_reload": "Check where the data comes from that is reloaded into",
    "rerun": "Re-run",
    "confirm_replace": "Confirm that each run replaces all of",
    "confirm_drop": "Confirm that a drop deletes the files of",
    "join_tables": "Say whether two names are one table, for",
    "erase_in_place": "Delete the people's rows from",
    "erase_and_verify": "Delete the people's rows, and count them, in",
    "delete_copy": "Delete the copy",
    "purge": "Purge the old versions of",
    "check_declared": "Check a copy that is declared, and that no event shows:",
    "count_all_columns": "Count the people's rows in all columns of",
    "vouch_for_count": "Check the key that was found nowhere, and attest",
    "fill_hole": "Send again or settle the events that are missing for",
    "erase_found": "Erase what the search found in",
    "search": "Run the search for",
    "make_readable": "Let the search read all of",
    "check_key": "Check the person's key for",
    "await_second_person": "Have a second person confirm",
    "await_identity": "Get the proof of identity",
    "answer_access": "Answer the access request",
    "support_no_data": "Search for the person of whom no data is said to be held",
}

_DONE = "lineagewatch-done"  # the cookie that carries an outcome to the next page
_KEY_OF_PAGE = {"dataset": "name", "job": "name", "erasure": "id", "dossier": "id", "record": "name"}

_templates = Environment(
    loader=PackageLoader("lineagewatch.web.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

Asked = TypeVar("Asked", bound=BaseModel)


def days_in_words(days: int) -> str:
    if days == 0:
        return "due today"
    return f"{counted(abs(days), 'day')} {'left' if days > 0 else 'overdue'}"


def age_in_words(time: datetime, now: datetime) -> str:
    seconds = int((now - time).total_seconds())
    for size, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= size:
            return f"{counted(seconds // size, unit)} ago"
    return "just now"


_templates.globals |= {
    "subject_pages": {name: kind.subject for name, kind in KINDS.items()},
    "VERDICTS": VERDICTS,
    "TITLES": TITLES,
    "DECLARED": DECLARED,
    "WITHDRAWN": WITHDRAWN,
    "NO_DATASET_NAMED": NO_DATASET_NAMED,
}
_templates.filters |= {
    "when": lambda time, zone: local_time(time, zone) if time else "",
    "number": "{:,}".format,
    "with_code": lambda text: Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text)))),
    "breakable": lambda name: Markup("<wbr>").join(re.split(r"(?<=[/.])(?=[^/.])", name)),
    "deadline": deadline_text,
    "backdating": lambda note, erasure: backdating(note.at, note.time, erasure.deadline, erasure.timezone) or "",
    "clock_lines": lambda erasure: list(clock_lines(erasure, Words(timezone=erasure.timezone))),
    "result": lambda erasure: result_text(erasure, Words()),
    "kept": lambda verdict, zone: kept_text(verdict, Words(timezone=zone)),
    "particulars": lambda note, zone: ", ".join(particulars(note, Words(timezone=zone))),
    "observations": observations,
    "outlook": outlook,
    "search_lines": lambda verdict: search_lines(verdict, Words()),
    "age": lambda time: age_in_words(time, datetime.now(UTC)),
    "cause": lambda reason: _CAUSES.get(reason) or reason.replace("_", " ").capitalize(),
    "task": _TASKS.__getitem__,
    "days": days_in_words,
    "days_left": lambda erasure: days_left(erasure.deadline, datetime.now(UTC), erasure.timezone),
    "sentence": lambda text: text[:1].upper() + text[1:],
    "words": lambda name: name.replace("_", " "),
}


class Links:
    """Builds addresses within the site, which a proxy may serve under the path of the external URL."""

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
        return self(quote(self._request.scope["path"]), **{**kept, **changed})

    def sign_in(self, page: str | None = None) -> str:
        """Return the address that asks for a token, and then leads back to this page or the given one."""
        return self("/sign-in", next=(page or self.here()).removeprefix(self._prefix))

    def after(self, cursor: str | None) -> str:
        """Return the address of this list's next page."""
        return self.here(after=cursor)


def picture_of(sketch: Sketch, title: str) -> Markup:
    """Draw a sketch. It may shrink by a quarter to fit the window, and beyond that it scrolls."""
    svg = as_svg(sketch, title)
    width = int(svg.partition(' width="')[2].partition('"')[0])
    return Markup(f'<div style="min-width: {width * 3 // 4}px">{svg}</div>')


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Render a page, with a warning if it may be incomplete. Pass the answer's own `basis` where there is one."""
    service, settings = request.app.state.monitor.status(), request.app.state.settings
    common = {
        "basis": service.basis,
        "zone": service.basis.timezone,
        "policy_file": request.app.state.policy_file,
        "policy_error": service.policy_error,
        "url": Links(request),
        "identity": request.state.identity,
        "can_sign_in": bool(settings.write_token or any(user.token for user in settings.users)),
        "done": unquote(request.cookies.get(_DONE, "")),
        "once": token_hex(16),  # the idempotency key of the page's form
        "asked": request.query_params,
        "now": datetime.now(UTC),
    }
    page = HTMLResponse(_templates.get_template(template).render(common | values), status)
    if common["done"]:
        page.delete_cookie(_DONE, Links(request)("/"))
    return page


def render_bare(status: int, **values: Any) -> HTMLResponse:
    """Render a page that asks nothing of the monitor."""
    return HTMLResponse(_templates.get_template("bare.html").render(values), status)


def redirect_with(request: Request, address: str, done: str) -> RedirectResponse:
    """Lead to a page that says what was done. It says so once, since somebody may soon undo it."""
    response = RedirectResponse(address, 303)
    path = Links(request)("/")
    response.set_cookie(_DONE, quote(done[:400], safe=""), max_age=60, path=path, httponly=True, samesite="strict")
    return response


def question_of(request: Request, kind: type[Asked], **defaults: Any) -> Asked:
    """Return the question that the parameters ask.

    Unlike the API, a page ignores those that it does not know, since mail and chat programs add their own.
    Blanks around a filter are dropped too.
    """
    given, values = request.query_params, dict(defaults)
    for name, field in kind.model_fields.items():
        if name in given:
            texts = [text if field.is_required() else text.strip() for text in given.getlist(name)]
            values[name] = texts if get_origin(field.annotation) is list else texts[-1]
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
