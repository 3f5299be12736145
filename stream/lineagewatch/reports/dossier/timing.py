"""What reports, pages and commands say of a request's deadline, its completion, and the reservations on that."""

from calendar import SATURDAY
from collections.abc import Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from lineagewatch.reports.dossier.outcome import clock_lines
from lineagewatch.reports.model import Cell, Note, in_brief, plain
from lineagewatch.reports.words import When, Words
from lineagewatch.rules.erasure.completion import Completion, Reservation, was_erased_before_receipt
from lineagewatch.rules.erasure.model import ErasureReport, ErasureSummary

_MOST_NAMED = 3
_LONGEST_HOLIDAYS = timedelta(days=7)  # with the weekend beside them


def completion_notes(completion: Completion, say: Words) -> Iterator[Note]:
    time = say.when(completion.at)
    if not completion.within_deadline:
        yield Note(say("Completed after the deadline: {time}.", time=time), "bad")
    elif completion.reservations:
        yield Note(say("Completed within the deadline, with reservations: {time}.", time=time), "warn")
        yield from (Note(reservation_text(one, say), "warn") for one in completion.reservations)
    else:
        yield Note(say("Completed within the deadline: {time}.", time=time), "good")


def reservation_text(reservation: Reservation, say: Words) -> str:
    names = in_brief(reservation.subjects, _MOST_NAMED, say)
    time = say.when(reservation.time) if reservation.time else ""
    match reservation.kind:
        case "declared":
            return say("Declared as erased only after the deadline: {names}.", names=names)
        case "confirmed":
            return say("Confirmed by a second person only after the deadline: {names}.", names=names)
        case "settings":
            return say(
                "These verdicts rest on settings that the policy got only after the deadline: {names}. "
                "A dossier as of the deadline shows how the request stood then.",
                names=names,
            )
        case "undated_hold":
            return say(
                "No policy is on record for the deadline, so the hold on {names} may have come after it. "
                "Keep the hold's dated order with this record.",
                names=names,
            )
        case "deadline_moved":
            return say("The deadline was {time}, and was moved only after it had passed.", time=time)
        case "was_open":
            return say("The monitor reported it as open after the deadline, until {time}.", time=time)
        case "policy":
            return say(
                "Since the deadline, the policy has changed in ways that can close a request. "
                "A dossier as of the deadline shows how the request stood then."
            )
        case "amended":
            return say("The request was corrected after the deadline.")
        case "correction":
            return say("The evidence was corrected after the deadline: {names}.", names=names)


def early_erasure_notes(erasure: ErasureSummary, say: Words) -> Iterator[Note]:
    if erasure.status != "withdrawn" and was_erased_before_receipt(erasure):
        text = say(
            "The erasure is dated before the request was received. If it was for an earlier request, "
            "give the new one an id of its own."
        )
        yield Note(text, "warn")


def deadline_text(erasure: ErasureSummary) -> When:
    """Spell the deadline in the zone in which its last day ends."""
    local = erasure.deadline.astimezone(ZoneInfo(erasure.timezone))
    return When.of(f"{local:%Y-%m-%d %H:%M:%S} {erasure.timezone}", local)


def deadline_cell(erasure: ErasureReport, say: Words) -> Cell:
    return plain(deadline_text(erasure)) + plain(*clock_lines(erasure, say), origin="declared")


def deadline_notes(erasure: ErasureReport, completion: Completion | None, now: datetime, say: Words) -> Iterator[Note]:
    extension = next((note for note in erasure.operator_notes if note.action == "extend"), None)
    if extension and extension.time > (erasure.first_deadline or erasure.deadline) and not erasure.clock_stopped:
        if erasure.extended:  # as the release that wrote format 1 judged it
            yield Note(say("The extension was recorded after the first deadline."), "warn")
        else:
            yield Note(say("An extension was recorded after the deadline, and so does not move it."), "warn")
    if _working_days_matter(erasure, completion, now):
        yield Note(
            say(
                "Weekends and public holidays do not move the deadline given here. Under Regulation 1182/71, "
                "Art. 3(4), a period whose last day is one of them ends with the next working day."
            )
        )


def _working_days_matter(erasure: ErasureReport, completion: Completion | None, now: datetime) -> bool:
    """Tell whether the next working day could decide the matter. We know the weekends, but nobody's holidays."""
    if erasure.status not in ("open", "complete") or erasure.law != "gdpr" or erasure.clock_stopped:
        return False
    if erasure.legal_deadline and erasure.deadline < erasure.legal_deadline:
        return False
    late_by = (completion.at if completion else now) - erasure.deadline
    if late_by > timedelta(0):
        return late_by <= _LONGEST_HOLIDAYS
    return not completion and erasure.deadline.astimezone(ZoneInfo(erasure.timezone)).weekday() >= SATURDAY
