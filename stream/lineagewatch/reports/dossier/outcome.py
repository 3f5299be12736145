"""What reports, pages and commands say of a request's outcome, its clock, and what operators declared."""

import re
from collections.abc import Iterator
from typing import cast

from lineagewatch.events.facts import Asked, ErasureAction
from lineagewatch.policy.laws import BUILT_IN, GROUNDS
from lineagewatch.reports.dossier.backups import backup_notes
from lineagewatch.reports.dossier.recipients import notice_notes
from lineagewatch.reports.model import Note, in_brief
from lineagewatch.reports.words import Language, Words
from lineagewatch.rules.erasure.model import DECLARED, ErasureReport, ErasureSummary, Keeping, OperatorNote
from lineagewatch.rules.erasure.requests import Outcome

RESULTS: dict[Outcome, str] = {
    "erased": "erased",
    "erased_in_part": "erased in part",
    "no_data": "no data held",
    "answered": "answered",
    "refused": "refused",
}
ASKED: dict[Asked, str] = {"erasure": "erasure", "access": "access", "both": "access and erasure"}
#: What stands before a request's id on its page, and in the terminal.
TITLES: dict[Asked, str] = {"erasure": "Erasure", "access": "Access request", "both": "Access and erasure"}
_MOST_NAMED = 5


def provision_text(provision: str, say: Words) -> str:
    """Cite the GDPR as the report's language does. Other laws keep their own way."""
    if say.language is not Language.DE or not re.fullmatch(r"(Art\. \S+ )?GDPR", provision):
        return provision
    return re.sub(r"\(([a-z])\)", r" lit. \1", re.sub(r"\((\d+)\)", r" Abs. \1", provision)).replace(
        "GDPR", say("GDPR")
    )


def ground_text(ground: str | None, provision: str | None, say: Words) -> str:
    """Say, for example: `legal claims, Art. 17(3)(e) GDPR`."""
    return ", ".join(filter(None, (say(GROUNDS.get(ground or "", "")), provision_text(provision or "", say))))


def period_text(period: str, say: Words) -> str:
    number, unit = period.split()
    if unit.startswith("month"):
        return say("1 month") if number == "1" else say("{count} months", count=number)
    return say("1 day") if number == "1" else say("{count} days", count=number)


def result_text(request: ErasureSummary, say: Words) -> str:
    """Name the outcome. That no data is held never stands without what it rests on."""
    if request.result != "no_data":
        return say(RESULTS[request.result]) if request.result else ""
    if request.assurance == "seen":
        return say("no data held, supported by a search")
    return say("no data held, on somebody's word")


def kept_text(verdict: Keeping, say: Words) -> str:
    """Say why a copy is kept for this request, and for how long. It is empty for any other."""
    if not verdict.kept_until:
        return ""
    ground = ground_text(verdict.ground, verdict.ground_provision, say)
    return say("kept until {day}: {ground}", day=say.day(verdict.kept_until), ground=ground)


def decision_notes(request: ErasureSummary, say: Words) -> Iterator[Note]:
    """Say what was decided in place of an erasure. Only an answer is good news: the data is still there."""
    ground = ground_text(request.ground, request.ground_provision, say)
    time = say.when(request.decided_at) if request.decided_at else ""
    if request.status == "held" and request.held_until:
        text = say(
            "On hold until {day}, when it opens again: {ground}.", day=say.day(request.held_until), ground=ground
        )
        yield Note(f"{text} {say('The erasure is not complete.')}", "warn")
    elif request.status == "refused":
        text = say("Refused on {time}: {ground}.", time=time, ground=ground)
        done = say("Nothing was erased.")
        if request.erased:  # Nobody announced that, or the refusal would not stand.
            names = in_brief(request.erased, _MOST_NAMED, say)
            done = say("A search has seen the person's rows go all the same, from: {names}.", names=names)
        yield Note(f"{text} {done}" if request.kind == "erasure" else text, "warn")
    elif request.result == "answered":
        yield Note(say("The access request was answered on {time}, on somebody's word.", time=time))
    elif request.result == "no_data" and request.assurance == "seen":
        yield Note(say("No data is held. A search supports that: it found nobody with the keys that it was given."))
    elif request.result == "no_data":
        yield Note(say("No data is held, on somebody's word. No whole search supports that."), "warn")
    if request.overtaken == "no-data":
        yield Note(say("It was declared that no data is held. Data of the person has been found since."), "bad")
    elif request.overtaken:
        yield Note(say("The refusal no longer stands, since something has been erased for the request."), "warn")
    if request.status in ("held", "refused", "answered") and not was_decided_in_time(request):
        yield Note(say("That was after the deadline."), "bad")
    elif request.held_past_deadline and request.status in ("open", "complete") and request.result != "erased_in_part":
        yield Note(say("At its deadline, it was on hold or a copy was kept. That does not move the deadline."), "warn")
    if request.status in ("held", "refused") and request.awaits_answer:
        yield Note(say("The access request is open."), "bad")
    elif request.status in ("held", "refused") and was_answered_late(request):
        yield Note(say("The access request was answered after the deadline."), "bad")


def was_answered_late(request: ErasureSummary) -> bool:
    return request.answered_at is not None and request.is_late(request.answered_at)


def was_decided_in_time(request: ErasureSummary) -> bool:
    """A hold that only continues one from before the deadline is in time too."""
    is_continued = request.status == "held" and request.held_past_deadline
    return is_continued or not request.decided_at or not request.is_late(request.decided_at)


def outcome_notes(request: ErasureReport, say: Words) -> Iterator[Note]:
    """Add to `decision_notes` what only the verdicts tell."""
    yield from decision_notes(request, say)
    if request.result == "no_data" and request.not_searched:
        yield Note(say("No search has read all of: {names}.", names=in_brief(request.not_searched, _MOST_NAMED, say)))
    if request.result == "erased_in_part":
        kept = [
            f"{one.dataset} ({kept_text(one, say) or say('under a legal hold')})"
            for one in request.datasets
            if one.reason in ("kept", "legal_hold")
        ]
        yield Note(say("Erased in part. The data remains in: {names}.", names=in_brief(kept, _MOST_NAMED, say)), "warn")
    yield from backup_notes(request, say)
    yield from notice_notes(request, say)


def clock_lines(request: ErasureSummary, say: Words, with_extension: bool = True) -> Iterator[str]:
    """Say what has moved the deadline, or holds it still."""
    if with_extension and request.extended and request.first_deadline and request.extension_period:
        period, first = period_text(request.extension_period, say), say.day(request.first_deadline)
        yield say("Extended by {period} from {day}.", period=period, day=first)
    if request.legal_deadline and request.deadline < request.legal_deadline:
        yield say("It is the ticket system's deadline. The law's is {day}.", day=say.day(request.legal_deadline))
    if not request.identity_asked_at:
        return
    asked = say.day(request.identity_asked_at)
    if request.identity_given_at:
        given = say.day(request.identity_given_at)
        yield say("Proof of identity was asked for on {asked}, and came on {given}.", asked=asked, given=given)
    else:
        yield say("Proof of identity was asked for on {asked}, and has not come.", asked=asked)
    if request.identity_days:
        period = period_text(f"{request.identity_days} days", say)
        yield say("Waiting for it has put off the law's deadline by {period}.", period=period)
    if request.clock_stopped:
        yield say("The law's clock waits for it.")
    elif not request.identity_days:
        yield say("That does not move the deadline.")


def particulars(note: OperatorNote, say: Words) -> list[str]:
    """List what a declaration says beside its action and its datasets."""
    at = say.when(note.at) if note.at else ""
    is_erasure = note.action in ("open", "attest", "correct")
    received = say.day(note.requested_at) if note.requested_at else ""
    said = [
        note.confirmed and say("of: {what}", what=say(DECLARED[cast(ErasureAction, note.confirmed)])),
        note.recipients and say("for {names}", names=", ".join(note.recipients)),
        note.wrong and say("in place of {names}", names=", ".join(note.wrong)),
        at and (say("erased at {time}", time=at) if is_erasure else say("on {time}", time=at)),
        note.kind in ("access", "both") and say("a request for access"),
        note.kind in ("erasure", "both") and say("a request for erasure"),
        received and say("received on {day}", day=received),
        note.instead_of and say("and not on {day}", day=say.day(note.instead_of)),
        note.law
        and say("under {law}", law=provision_text(BUILT_IN[note.law].name, say) if note.law in BUILT_IN else note.law),
        note.due_at and say("due on {day} in the ticket system", day=say.day(note.due_at)),
        note.not_due and say("no deadline in the ticket system"),
        note.ground and ground_text(note.ground, None, say),
        note.until and say("until {day}", day=say.day(note.until)),
    ]
    return [text for text in said if isinstance(text, str) and text]
