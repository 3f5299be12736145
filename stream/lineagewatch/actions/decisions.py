"""The rules for what an operator decides about a request: its outcome, a hold, its clock, and corrections.

They take and return a command as those in `erasures.py` do.
"""

from msgspec.structs import replace

from lineagewatch.actions.erasures import datasets_of, particulars_of, past, request_of
from lineagewatch.actions.model import moment, some
from lineagewatch.common.errors import UserError
from lineagewatch.common.times import local_day, local_time
from lineagewatch.events.facts import ErasureCommand
from lineagewatch.policy.laws import AGAINST_BOTH, GROUNDS
from lineagewatch.rules.erasure.clocks import NOT_DUE, end_of
from lineagewatch.rules.erasure.declarations import DECISIONS
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.view import View

_AGAINST_ANY = (*AGAINST_BOTH, "other")
_AGAINST_ACCESS = ("rights_of_others", *_AGAINST_ANY)
#: The grounds on which data may stay.
FOR_KEEPING = (*(ground for ground in GROUNDS if ground not in _AGAINST_ACCESS), "other")


def refusal(word: ErasureCommand, view: View, ground: str | None) -> ErasureCommand:
    request = _undecided(word, view)
    if request.is_claimed:
        raise UserError(f"something was erased for {word.id}, so it is not refused: use `keep` for what must stay")
    if ground not in AGAINST_BOTH:
        _check_answered(word, request)
    allowed = _AGAINST_ACCESS if request.kind == "access" else (*FOR_KEEPING, *_AGAINST_ANY)
    return replace(word, ground=_ground(ground, allowed, f"refuse {word.id}, a request for {request.kind}"))


def hold(word: ErasureCommand, view: View, ground: str | None, until: str) -> ErasureCommand:
    _check_answered(word, _erasure(_undecided(word, view)))
    return replace(word, ground=_ground(ground, FOR_KEEPING, "keep data"), until=_end(until, word, view))


def keeping(word: ErasureCommand, view: View, datasets: list[str], ground: str | None, until: str) -> ErasureCommand:
    request, names = _erasure(request_of(word, view)), datasets_of(datasets, word, view)
    if not request.awaits_erasure:  # Until then, nothing says where its copies are.
        holding = dict(view.erasures.remedies(word.id).datasets).keys() | request.kept(word.time)
        if others := [name for name in names if name not in holding]:
            raise UserError(f"{word.id} does not wait for {some(others)}, so there is nothing to keep")
    return replace(
        word, datasets=names, ground=_ground(ground, FOR_KEEPING, "keep data"), until=_end(until, word, view)
    )


def no_data(word: ErasureCommand, view: View) -> ErasureCommand:
    request = _undecided(word, view)
    if request.erased:
        raise UserError(f"data of {word.id} was erased from {some(request.named)}, so some was held")
    if request.is_found:
        raise UserError(f"a search or a count has found the person of {word.id}, so data is held")
    return word


def answer(word: ErasureCommand, view: View, at: str | None) -> ErasureCommand:
    if (request := request_of(word, view)).awaits_answer(word.time):  # also beside a refusal of its erasure
        _check_not_proposed(word, request)
    elif not _undecided(word, view).asks_access:
        raise UserError(f"{word.id} is a request for erasure, which ends when its copies are cleared")
    else:
        raise UserError(f"the access of {word.id} is answered already, and its erasure remains")
    return replace(word, at=_since_receipt(at, "the time of the answer", request, word, view))


def reopening(word: ErasureCommand, view: View, datasets: list[str]) -> ErasureCommand:
    history = request_of(word, view).history
    names = datasets_of(datasets, word, view) if datasets else ()
    for name in names or ("",):
        rulings = [one for one in history.rulings if one.dataset == name and one.lasts_at(word.time)]
        if not (standing := [one for one in rulings if name or one.command.action in DECISIONS or not one.since]):
            what = f"{name} is not kept for" if name else "no refusal, hold, answer or finding of no data stands for"
            raise UserError(f"{what} {word.id}, so there is nothing to take back")
        # Another replica's clock may be ahead of this one's.
        word = replace(word, time=max(word.time, standing[-1].command.time + 1))
    return replace(word, datasets=names)


def calling_off(word: ErasureCommand, view: View, datasets: list[str], of: str | None) -> ErasureCommand:
    if not of:
        raise UserError("say with `of` which decision is called off, such as `hold`")
    waiting = [one for one in request_of(word, view).history.proposed if one.action == of]
    names = datasets_of(datasets, word, view) if datasets else ()
    if names:
        waiting = [one for one in waiting if set(names) == set(map(view.graph.resolve, one.datasets))]
    if not waiting:
        scope = " of just those datasets" if names else ""
        raise UserError(f"no `{of}`{scope} awaits a second person under {word.id}, so there is nothing to call off")
    times = tuple(one.time for one in waiting)
    return replace(word, time=max(word.time, times[-1] + 1), datasets=names, confirms=times, confirmed=of)


def extension(word: ErasureCommand, view: View) -> ErasureCommand:
    request = request_of(word, view)
    law, zone = view.policy.known_laws[request.law], view.policy.timezone
    if not law.extension:
        raise UserError(f"{word.id} is under {law.name}, which allows no extension")
    if earlier := request.clock.extension:
        raise UserError(
            f"{word.id} was already extended by {earlier.by}, to {local_time(request.clock.legal_deadline, zone)}: "
            f"{law.cite('deadline') or law.name} allows no more than one extension of {law.extension}"
        )
    if (status := view.erasures.status(request)) not in ("open", "held"):
        raise UserError(f"{word.id} is {status}, so its deadline can no longer be extended")
    _check_not_proposed(word, request)
    if request.history.ruled("extend"):
        raise UserError(f"an extension of {word.id} is on record already: it came after the deadline, which stays")
    return word


def identity_asked(word: ErasureCommand, view: View, at: str | None) -> ErasureCommand:
    if _awaits_identity(request := _undecided(word, view)):
        raise UserError(f"{word.id} waits for proof of identity already")
    return replace(word, at=_since_receipt(at, "the time of asking", request, word, view))


def identity_given(word: ErasureCommand, view: View, at: str | None) -> ErasureCommand:
    request, zone = request_of(word, view), view.policy.timezone
    if not (asking := _awaits_identity(request)):
        raise UserError(f"{word.id} waits for no proof of identity: record with `ask-identity` when it was asked for")
    given, asked = past(at, "the time of the proof", word.time, zone), asking.at or asking.time
    if local_day(given, zone) < local_day(asked, zone):
        raise UserError(f"the proof cannot have come before it was asked for, on {local_day(asked, zone)}")
    return replace(word, at=given, time=max(word.time, asking.time + 1))


def correction(
    word: ErasureCommand, view: View, wrong: list[str], datasets: list[str], at: str | None, **said: str | None
) -> ErasureCommand:
    request, zone = request_of(word, view), view.policy.timezone
    is_not_due = (said["due"] or "").casefold() == "none"
    corrected = particulars_of(word, view, **(said | {"due": None} if is_not_due else said))
    if is_not_due:
        corrected = replace(corrected, due_at=NOT_DUE)
    if corrected.kind == "access" and request.is_claimed:
        raise UserError(f"something was erased for {word.id}: if it asks for access too, its kind is `both`")
    if at is not None:
        if not any(one.command.action == "open" for one in request.history.attestations):
            raise UserError(
                f"no operator opened {word.id} with a time of erasure: void a run, or retract an attestation"
            )
        corrected = replace(corrected, at=past(at, "the time of the erasure", word.time, zone))
    if wrong:
        names = datasets_of(wrong, word, view)
        for name in names:
            if name not in request.named:
                raise UserError(f"{word.id} does not name {name} as erased")
            if request.history.standing("attest", name):
                raise UserError(f"{name} was attested under {word.id}: use `retract`, and attest the right one")
        corrected = replace(corrected, wrong=names, datasets=datasets_of(datasets, word, view) if datasets else ())
    elif datasets:
        raise UserError("say which dataset is wrong. To add one that was erased too, use `attest`")
    if corrected == word:
        raise UserError("say what is to be corrected: a date, the kind, the law or a dataset")
    return corrected


def _undecided(word: ErasureCommand, view: View) -> Request:
    request = request_of(word, view)
    if (status := view.erasures.status(request)) not in ("open", "held"):
        other = ": take that back with `reopen` first" if request.decision(word.time) else ""
        raise UserError(f"{word.id} is {status} already{other}")
    _check_not_proposed(word, request)
    return request


def _check_not_proposed(word: ErasureCommand, request: Request) -> None:
    if first := next((one for one in request.history.proposed if one.action == word.action), None):
        raise UserError(
            f"{first.by} has said that of {word.id} already: somebody else must confirm it with "
            f"`confirm --of {word.action}`, or `call-off --of {word.action}` takes it back"
        )


def _check_answered(word: ErasureCommand, request: Request) -> None:
    """A hold or a refusal of the erasure takes the request off the lists of open ones."""
    if "both" in request.kinds and request.awaits_answer(word.time):
        raise UserError(
            f"{word.id} asks for access too, and would no longer be listed as open: record that with `answer` "
            "first. Until then, `keep` can protect its datasets"
        )


def _erasure(request: Request) -> Request:
    if request.kind == "access":
        raise UserError(f"{request.id} is a request for access, so nothing is to be erased or kept for it")
    return request


def _ground(ground: str | None, allowed: tuple[str, ...], purpose: str) -> str:
    if not ground or ground not in allowed:
        raise UserError(f"give a ground on which to {purpose}: {', '.join(dict.fromkeys(allowed))}")
    return ground


def _end(until: str, word: ErasureCommand, view: View) -> int:
    """Read when data need no longer be kept. A bare date includes its day."""
    zone = view.policy.timezone
    end = moment(until, "the end", zone)
    if local_day(end - 1, zone) != local_day(end, zone):
        end = end_of(local_day(end, zone), zone)
    if end <= word.time:
        raise UserError(f"the end, {local_time(end, zone)}, has passed")
    return end


def _since_receipt(text: str | None, what: str, request: Request, word: ErasureCommand, view: View) -> int:
    zone = view.policy.timezone
    time, received = past(text, what, word.time, zone), local_day(request.requested_at or request.opened_at, zone)
    if local_day(time, zone) < received:
        raise UserError(f"{what}, {local_time(time, zone)}, is before {word.id} was received, on {received}")
    return time


def _awaits_identity(request: Request) -> ErasureCommand | None:
    """Return the last asking, confirmed or not, unless the proof has come since."""
    said = [one.command for one in request.history.rulings if one.command.action in ("ask-identity", "identified")]
    return said[-1] if said and said[-1].action == "ask-identity" else None
