"""Offers each row of the table of actions as a call of the API, and as a form: fill in, preview, confirm."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from inspect import Parameter, Signature
from secrets import token_hex
from shlex import join
from string import Formatter
from threading import Lock
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from fastapi import APIRouter, Depends, Header, HTTPException, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from lineagewatch.actions import receipts
from lineagewatch.actions.model import MOST_ROWS, Call, Input, Preview, Proposal, Route
from lineagewatch.actions.table import ACTIONS, actions_of, body_of, propose
from lineagewatch.common.errors import NotYetJudged, Unavailable, Unconfirmed, UserError
from lineagewatch.common.times import local_time, wall_clock
from lineagewatch.events.facts import Submission
from lineagewatch.queries.erasures import ErasuresQuestion
from lineagewatch.queries.question import complaint
from lineagewatch.view import View
from lineagewatch.web.access import FORMS, right_to_post
from lineagewatch.web.api.exports import report_as_json
from lineagewatch.web.dependencies import LARGEST_BODY, bounded_body
from lineagewatch.web.pages.rendering import Links, redirect_with, render
from lineagewatch.web.settings import roles_with

_OF_COMMANDS = re.compile(r"`([\w-]+)( [^`]*)?`|(?<![\w-])(--[a-z-]+)")
# Held from the check of a call until it is on record. An ack does not wait for somebody's import.
_TURNS = {"handle": Lock(), "declare": Lock()}

forms = APIRouter(include_in_schema=False)


class Repeat(BaseModel):
    detail: str


class _OnRecord(Exception):
    """The log has a submission with this key already."""


def _check_is_new(view: View, key: str, own_time: int | None = None) -> None:
    if (time := view.store.submitted_at(key)) is not None and time != own_time:
        raise _OnRecord(f"This was put on record on {local_time(time, view.policy.timezone)}, and not a second time.")


def _propose(request: Request, route: Route, given: Mapping[str, Any], key: str) -> tuple[Call, Proposal]:
    monitor = request.app.state.monitor
    _check_is_new(view := monitor.view(), key)  # First, since most rules would refuse what they have done already.
    return propose(route, given, request.state.identity.name, view, wall_clock(), partial(report_as_json, monitor))


def _record(request: Request, call: Call, proposal: Proposal, key: str) -> None:
    """Put a proposal on record, once for its key. Every action of an operator passes here."""
    call.check_author(proposal.facts)
    if not proposal.facts:
        return
    monitor, submission = request.app.state.monitor, Submission(call.now, key, tuple(proposal.facts))
    # Decode it once: a value that the log's format lacks would stop every monitor that reads it.
    msgspec.msgpack.decode(msgspec.msgpack.encode(submission), type=Submission)
    monitor.record(submission)
    with suppress(Unavailable):  # Another replica's may have reached the log first, and then that one counts.
        _check_is_new(monitor.view(), key, call.now)


def api_router() -> APIRouter:
    api = APIRouter(tags=["commands"])
    repeat: Any = {208: {"model": Repeat, "description": "This call is on record already, under its Idempotency-Key."}}
    for route, action in {action.route: action for action in ACTIONS}.items():
        about = route.about or action.about
        post = api.post(route.path, name=route.name, description=about, response_model=route.answer, responses=repeat)
        post(_endpoint(route))
    return api


def _endpoint(route: Route) -> Any:
    def post(request: Request, body: Any, idempotency_key: str | None, **in_path: str) -> object:
        asked = route.path, in_path, request.state.identity.name, body.model_dump_json()
        key = _digest(idempotency_key or token_hex(16), asked)
        with _TURNS[right_to_post(route.path)]:
            try:
                call, proposal = _propose(request, route, dict(body) | in_path, key)
                _record(request, call, proposal, key)
            except _OnRecord as repeat:
                return JSONResponse({"detail": str(repeat)}, 208)
            except Unconfirmed as error:
                advice = "Send it again with the same key" if idempotency_key else "Look for it before you repeat it"
                raise Unconfirmed(f"{error}. {advice}") from None
            except NotYetJudged:
                if proposal.meanwhile is None:
                    raise
                return proposal.meanwhile
        return proposal.answer(request.app.state.monitor.view)

    types = {"request": Request, "body": body_of(route)} | dict.fromkeys(_in_path(route), str)
    parameters = [Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind) for name, kind in types.items()]
    key = Header(None, description="A random text, such as a UUID. The same call with the same key is recorded once.")
    parameters.append(Parameter("idempotency_key", Parameter.KEYWORD_ONLY, annotation=str | None, default=key))
    vars(post)["__signature__"] = Signature(parameters)
    return post


def _in_path(route: Route) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(route.path) if name]


class Typed(dict[str, str]):
    """Holds what a form's fields say. One that was not sent is empty."""

    def __missing__(self, name: str) -> str:
        return ""

    def lines(self, name: str) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, self[name].split("\n")))))

    def value(self, field: Input) -> str | list[str] | bool | None:
        if field.kind == "lines":
            return self.lines(field.name)
        text = self[field.name].strip()
        # A required field that is left empty must not mean its default, such as every run of a job.
        return bool(text) if field.kind == "flag" else text if text or field.required else None


@dataclass(frozen=True)
class _Posted:
    typed: Typed
    upload: tuple[bytes, str] | None  # a file's content and name


class _InMemoryParser(MultiPartParser):
    spool_max_size = LARGEST_BODY


async def _read(request: Request) -> _Posted:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(415, "a form is sent as multipart/form-data")
    body = bounded_body(request, "the form", "use the command for a larger file")
    parser = _InMemoryParser(request.headers, body, max_files=1, max_fields=30, max_part_size=LARGEST_BODY)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise HTTPException(400, f"the form did not arrive whole: {error}") from None
    typed, upload = Typed(), None
    for name, value in form.items():
        if not isinstance(value, UploadFile):
            typed[name] = value.replace("\r\n", "\n")
        elif value.filename:
            upload = await value.read(), value.filename
    await form.close()
    return _Posted(typed, upload)


@forms.get(FORMS + "{name}")
def fill_in(name: str, request: Request) -> Response:
    """Show a form. The address may fill in what it is about, but neither a name nor a reason."""
    given = request.query_params
    sent = {key: "\n".join(given.getlist(key)) for key in given.keys() - {"by", "reason", "once", "unsure"}}
    if "all" in given:  # A list's filter stands for its requests, whose ids could not all fit in an address.
        try:
            question = ErasuresQuestion.model_validate(dict(parse_qsl(given["all"])))
        except ValidationError as error:
            raise UserError(complaint(error.errors())) from None
        sent["ids"] = "\n".join(question.matching(request.app.state.monitor.view()))
    page = Form(request, name, sent).show()
    page.headers["Cache-Control"] = "private, no-cache"  # Back then shows this very form, with its key.
    return page


@forms.post(FORMS + "{name}")
def submit(name: str, request: Request, posted: Annotated[_Posted, Depends(_read)]) -> Response:
    form, step = Form(request, name, posted.typed), posted.typed["step"]
    if step == "change":
        return form.show()
    try:
        if form.may and not form.by.strip():
            raise UserError("give your name")
        if step == "confirm":
            return form.confirm(posted.typed["seen"])
        remarks = form.take_requests(posted.upload) if form.action.route is receipts.IMPORT else []
        return form.show(*form.propose()[1:], remarks=remarks)
    except _OnRecord as repeat:
        return form.finish(str(repeat))
    except (UserError, ValidationError) as error:
        problem = complaint(error.errors()) if isinstance(error, ValidationError) else str(error)
        remarks = ["A browser does not keep a file: choose it again."] if posted.upload else []
        return form.show(status=503 if isinstance(error, Unavailable) else 422, problem=problem, remarks=remarks)


class Form:
    """An action's form, as somebody has filled it in."""

    def __init__(self, request: Request, name: str, sent: Mapping[str, str]) -> None:
        action = next((one for one in ACTIONS if one.name == name), None)
        if action is None:
            raise HTTPException(404, f"there is no form {name!r}")
        self._request, self._url, self.action = request, Links(request), action
        self.fields = [one for one in action.inputs if one.label]
        self.typed = Typed({name: sent.get(name, "") for name in ("by", *(one.name for one in self.fields))})
        self.right, identity = right_to_post(action.route.path), request.state.identity
        self.may = identity.may(self.right)
        self.by = identity.name or (self.typed["by"] if self.may else "you")  # A reader only gets a command.
        #: The idempotency key. It is made with the empty form, and stays through every preview and refusal.
        self._once = sent.get("once") or token_hex(16)
        #: Whether Kafka left an earlier confirmation unanswered.
        self.unsure = bool(sent.get("unsure"))

    def _key(self) -> str:
        return _digest(self._once, self.action.name, self.by, sorted(self._values().items()))

    def _values(self) -> dict[str, Any]:
        return {one.name: self.typed.value(one) for one in self.fields}

    def take_requests(self, upload: tuple[bytes, str] | None) -> list[str]:
        """Keep a ticket file's receipts, which alone outlive the upload, and say what was read and what was not."""
        settings = [self.typed[name].strip() for name in ("id_column", "date_column", "sheet", "only")]
        if upload:
            tickets = receipts.read_export(upload[0], self._values(), upload[1])
            self.typed.update(requests=receipts.as_lines(tickets), read_with=_digest(settings))
            return tickets.describe().splitlines()
        if self.typed["read_with"] not in ("", _digest(settings)):
            self.typed.update(requests="", read_with="")
            raise UserError(
                "the file must be read anew for other headings, another sheet or other rows: choose it again"
            )
        if any(settings) and not self.typed["read_with"]:
            raise UserError("headings, a sheet and a choice of rows apply to a file: choose one, or empty those fields")
        return receipts.from_lines(self.typed["requests"], self.typed["date_order"]).left_out

    def propose(self) -> tuple[Call, Proposal, Preview]:
        route, values = self.action.route, self._values() | {"action": self.action.word, "by": self.by}
        if route is receipts.IMPORT:
            values["requests"] = receipts.receipts_of(receipts.from_lines(self.typed["requests"], values["date_order"]))
        model = body_of(route)
        body = model(**{name: values[name] for name in model.model_fields.keys() & values})
        given = dict(body) | {name: values[name] for name in _in_path(route)}
        call, proposal = _propose(self._request, route, given, self._key())
        if self.may:
            call.check_author(proposal.facts)
        return call, proposal, proposal.preview()

    def confirm(self, seen: str) -> Response:
        """Record what the preview showed, and nothing else."""
        if not self.may:
            return self.show(status=403, problem=f"this needs the role {roles_with(self.right)}")
        with _TURNS[self.right]:
            call, proposal, preview = self.propose()
            if not proposal.facts or self._seal(preview) != seen:
                changed = "things have changed since the preview, so nothing was recorded now"
                return self.show(proposal, preview, 409, f"{changed}. This is what it would do")
            try:
                _record(self._request, call, proposal, self._key())
            except NotYetJudged:
                return self.finish("It is on record. This monitor will show it once it has caught up.")
            except Unavailable as error:
                self.unsure |= isinstance(error, Unconfirmed)
                advice = "Send it again: it will count only once" if self.unsure else "Nothing is recorded: try again"
                return self.show(proposal, preview, 503, f"{error}. {advice}.")
        return self.finish(preview.done)

    def finish(self, outcome: str) -> Response:
        return redirect_with(self._request, self._home(), outcome)

    def _seal(self, preview: Preview) -> str:
        return _digest(self.action.name, sorted(self.typed.items()), preview.scope)

    def _home(self) -> str:
        """Return the address of the page that shows the outcome."""
        page, ids = self.action.route.page, self.typed.lines("ids") or self.typed.lines("id")
        if page in ("/erasures", "/dossier") and len(ids) == 1:
            return self._url.to("dossier" if page == "/dossier" else "erasure", ids[0])
        return self._url.alert(self.typed["fingerprint"]) if self.typed["fingerprint"] else self._url(page)

    def show(
        self,
        proposal: Proposal | None = None,
        preview: Preview | None = None,
        status: int = 200,
        problem: str = "",
        remarks: Sequence[str] = (),
    ) -> Response:
        about = {name: text for name, text in self.typed.items() if name not in ("by", "reason") and len(text) < 1000}
        return render(
            self._request,
            "forms/form.html",
            status,
            form=self,
            preview=preview and replace(preview, warnings=list(map(self._in_own_words, preview.warnings))),
            most_rows=MOST_ROWS,
            recordable=bool(proposal and proposal.facts),
            problem=self._in_own_words(problem),
            remarks=list(map(self._in_own_words, remarks)),
            once=self._once,
            seen=self._seal(preview) if preview else "",
            home=None if problem or "id" in self.typed else self._home(),  # A new request has no page yet.
            roles=roles_with(self.right),
            after_sign_in=self._url(FORMS + self.action.name, **about),
        )

    def _in_own_words(self, text: str) -> str:
        """Call an option by its field's label, and a command by its form's title. The rules' words serve both."""
        names = {one.word: one.title for one in (*reversed(ACTIONS), *actions_of(self.action.route).values())}
        names |= {name: one.label for one in self.fields for name in (one.name, one.option)}

        def named(found: re.Match[str]) -> str:
            value = f":{found[2]}" if found[2] and found[1].startswith("--") else ""
            return f"“{name}”{value}" if (name := names.get(found[1] or found[3])) else found[0]

        return _OF_COMMANDS.sub(named, text)

    def commands(self) -> list[str]:
        """Return the commands that do what the form does, for a shell."""
        ids = self.typed.lines("ids")
        if any("/" in one for one in ids[1:]):  # After the first id, the command takes such a word for a dataset.
            return [self._command(Typed(self.typed, ids=one)) for one in ids]
        return [self._command(self.typed)]

    def _command(self, typed: Typed) -> str:
        options, arguments, is_for_all = [], [], bool(typed["waiting_for"].strip())
        for one in (one for one in self.fields if one.usage):
            needed = one.required or (one.name == "at" if is_for_all else not one.option)
            for value in typed.lines(one.name) or (one.metavar.split() if needed else ()):
                if one.option:
                    options += [one.option] if one.kind == "flag" else [one.option, value]
                else:
                    arguments.append(value)
        options += ["--url", self._url.base]
        words = [*options, "--", *arguments] if any(one.startswith("-") for one in arguments) else arguments + options
        return join(["lineagewatch", *self.action.command.split(), *words])


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:24]
