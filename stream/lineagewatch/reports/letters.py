"""The letters: the reply to the person, and the notice to a recipient. Their words are in `policy/letters`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from shlex import join
from typing import Literal, cast

from babel.dates import format_date
from pydantic import BaseModel, Field

from lineagewatch.common.errors import UserError
from lineagewatch.common.files import file_stems
from lineagewatch.common.times import local_day
from lineagewatch.policy.letters import Template, built_in
from lineagewatch.policy.model import LetterTemplate
from lineagewatch.reports.art30.activities import categories, standing_tags
from lineagewatch.reports.art30.cells import period_in_words
from lineagewatch.reports.dossier.outcome import provision_text
from lineagewatch.reports.model import Note, Report, Section, Table, plain
from lineagewatch.reports.snapshot.read import Snapshot, read_erasure
from lineagewatch.reports.words import Language, Words
from lineagewatch.rules.erasure.model import DatasetVerdict, ErasureReport, OperatorNote
from lineagewatch.rules.erasure.recipients import UNSENT

Case = Literal["pending", "erased", "erased_in_part", "no_data", "refused", "held", "access", "notice"]
_Block = tuple[str, dict[str, object]]

_SET_ASIDE = ("held", "refused")
_BLANK = "_" * 30
_LOCALES = {Language.EN: "en_GB", Language.DE: "de"}
_PURPOSES = """
    SELECT DISTINCT purpose FROM jobs JOIN job_datasets ON job = name
    WHERE purpose IS NOT NULL AND NOT ignored AND dataset IN (SELECT unnest($1::VARCHAR[]))
      AND ($2::VARCHAR[] IS NULL OR list_contains($2, job))
      AND job NOT IN (SELECT job FROM verdicts WHERE reason = 'erased_in_place' AND job IS NOT NULL)
"""


class Letter(BaseModel):
    report: Literal["reply", "notice"]
    request_id: str
    case: Case = Field(description="What it says of the request. Only the two `erased` say that data is erased.")
    as_of: datetime
    content_hash: str
    title: str
    text: str = Field(description="With blanks for the person's details.")


@lru_cache(1)  # Compiling them takes longer than writing a letter.
def _templates(language: Language, own: tuple[str, str] | None) -> list[Template]:
    return [Template(built_in(language), f"{language}.txt"), *([Template.of_team(*own)] if own else [])]


class _Writer:
    """Fills a template's blocks with one request's values, as a reader outside would name them."""

    def __init__(self, snapshot: Snapshot, language: Language, request_id: str, own: LetterTemplate | None) -> None:
        say = Words(language, snapshot.policy.timezone)
        self.snapshot, self.say, self.erasure = snapshot, say, read_erasure(snapshot, request_id)
        if self.erasure.status == "withdrawn":
            raise UserError(f"{request_id} was withdrawn as an error, so there is nothing to write about it")
        own = own or snapshot.policy.letters.get("de" if say.language is Language.DE else "en")
        self._templates = _templates(say.language, (own.text, own.path) if own else None)
        self._tags, controller, erasure = standing_tags(snapshot), snapshot.policy.controller, self.erasure
        self._values: dict[str, object] = {
            "id": erasure.id,
            "kind": erasure.asked,
            "law": erasure.law,
            "law_name": self.cited(erasure.law_name),
            "date": self.day(snapshot.manifest.as_of),
            "received": self.day(erasure.requested_at),
            "controller": controller.name,
            "contact": controller.contact,
            "dpo": controller.dpo,
            "blank": _BLANK,
        }
        lines = (line for one in self._templates if "words" in one for line in one.render("words", {}).splitlines())
        self._words = {key.strip().lower(): words.strip() for key, _, words in (one.partition(":") for one in lines)}

    def day(self, time: datetime | None) -> str:
        return format_date(local_day(time, self.say.timezone), "long", _LOCALES[self.say.language]) if time else ""

    def cited(self, provision: str | None) -> str:
        return provision_text(provision or "", self.say)

    def word(self, value: str) -> str:
        return self._words.get(value.lower()) or value.replace("_", " ").replace("-", " ")

    def tagged(self, datasets: Iterable[str], *fields: str) -> list[str]:
        found = categories(datasets, self._tags)
        return [one.value for field in fields for one in found[field] if one.value.lower() != "none"]

    def categories(self, datasets: Iterable[str]) -> list[str]:
        values = self.tagged(datasets, "data_categories", "special_categories")
        return sorted({self.word(value) for value in values if value.lower() not in ("true", "false")}, key=str.lower)

    def purposes(self, datasets: list[str], jobs: list[str] | None = None) -> list[str]:
        return sorted(set(map(self.word, self.snapshot.values(_PURPOSES, datasets, jobs))), key=str.lower)

    def letter(self, case: Case, title: str, blocks: Iterable[_Block]) -> Report:
        def filled(block: str, values: dict[str, object]) -> str:
            template = next(one for one in reversed(self._templates) if block in one)
            return template.render(block, self._values | values)

        say, manifest = self.say, self.snapshot.manifest
        sections = list(_sections("\n\n".join(filled(*block) for block in blocks)))
        paragraphs = [
            "\n".join(filter(None, [one.heading, *(note.text for note in one.blocks if isinstance(note, Note))]))
            for one in sections
        ]
        data = Letter(
            report="notice" if case == "notice" else "reply",
            request_id=self.erasure.id,
            case=case,
            as_of=manifest.as_of,
            content_hash=manifest.content_hash,
            title=" ".join(filled(title, {}).split()),
            text="\n\n".join(paragraphs),
        )
        table = Table([say("Text")], [[plain(*one.splitlines())] for one in paragraphs], main=True)
        sections.append(Section(say("Text"), [table], only_for="sheets"))
        return Report(data.title, self.snapshot.policy.controller.name, data.request_id, "", sections, data, say)


def _sections(text: str) -> Iterator[Section]:
    """Yield each paragraph or list, with the heading before it. Lines are joined, as in Markdown."""
    heading, lines = "", list[str]()
    for line in [*map(str.strip, text.splitlines()), ""]:
        if line and not line.startswith("# "):
            if line.startswith("- ") or not lines:
                lines.append(f"•{line[1:]}" if line.startswith("- ") else line)
            else:
                lines[-1] += f" {line}"
            continue
        if lines:
            yield Section(heading, list(map(Note, lines)), only_for="pages")
            heading, lines = "", []
        heading = line[2:] or heading


def _case(erasure: ErasureReport) -> Case:
    if erasure.result == "no_data":
        return "no_data"
    if erasure.status == "complete":  # Formats 1 and 2 have no outcome.
        is_partly = any(verdict.reason == "legal_hold" for verdict in erasure.datasets)
        return "erased_in_part" if is_partly or erasure.result == "erased_in_part" else "erased"
    cases: dict[str, Case] = {"refused": "refused", "held": "held", "answered": "access"}
    return cases.get(erasure.status, "pending")


def reply(snapshot: Snapshot, language: Language, request_id: str, template: LetterTemplate | None = None) -> Report:
    writer = _Writer(snapshot, language, request_id, template)
    if (case := _case(writer.erasure)) in ("erased", "erased_in_part", "no_data"):
        if cause := snapshot.waiting_for():
            raise UserError(
                f"the monitor is not caught up ({cause}), so {request_id} may be open: try again when it is"
            )
        if snapshot.manifest.as_of_chosen:
            raise UserError(f"a reply says how {request_id} stands now, and it may be open: leave out --as-of")
    return writer.letter(case, "title", [("greeting", {}), *_body(writer, case), ("closing", {})])


def replies(
    snapshot: Snapshot, ids: list[str], language: Language, own: LetterTemplate | None, tell: Callable[[str], None]
) -> Iterator[tuple[str, Report]]:
    """Yield the reply to each request, with a name for its file that says what it tells the person."""
    withdrawn = set(snapshot.values("SELECT id FROM erasures WHERE status = 'withdrawn'")).intersection(ids)
    if withdrawn:
        tell(f"Left out as withdrawn: {', '.join(sorted(withdrawn))}.")
    for request_id, stem in file_stems([one for one in ids if one not in withdrawn]).items():
        letter = reply(snapshot, language, request_id, own)
        yield f"reply-{stem}-{cast(Letter, letter.data).case}", letter


def _last(erasure: ErasureReport, action: str) -> OperatorNote | None:
    said = (note for note in reversed(erasure.operator_notes) if note.action == action)
    return next((note for note in said if not note.awaits_confirmation), None)


def _body(writer: _Writer, case: Case) -> Iterator[_Block]:
    erasure, day = writer.erasure, writer.day
    if case == "pending":
        is_overdue = erasure.is_overdue(writer.snapshot.manifest.as_of)
        yield case, {"is_overdue": is_overdue, "deadline": "" if erasure.clock_stopped else day(erasure.deadline)}
        if erasure.identity_asked_at and not erasure.identity_given_at:
            yield "identity", {"identity_asked": day(erasure.identity_asked_at)}
        if erasure.extended and (extension := _last(erasure, "extend")):
            yield "extension", {"provision": writer.cited(erasure.deadline_provision), "reason": extension.reason}
        if not is_overdue:
            return
    elif case in ("refused", "held"):
        # Why a request is held may be privileged, so only the ground is given.
        refusal = _last(erasure, "refuse") if case == "refused" else None
        ground = {"ground": writer.word(erasure.ground or "other"), "provision": writer.cited(erasure.ground_provision)}
        about = {"reason": refusal.reason if refusal else "", "held_until": day(erasure.held_until)}
        # Of a request for both that was answered, only the erasure is left to refuse.
        yield case, ground | about | {"kind": erasure.kind if _last(erasure, "answer") else erasure.asked}
    elif case in ("erased", "erased_in_part"):
        yield from _erased(writer, case)
    else:
        yield case, {}
    yield "complaint", {}


def _erased(writer: _Writer, case: Case) -> Iterator[_Block]:
    erasure, day = writer.erasure, writer.day
    cleared = _emptied([one for one in erasure.datasets if one.state == "cleared" and not one.backup_until])
    kept = _kept(writer, [one for one in erasure.datasets if one.reason in ("kept", "legal_hold")])
    expiries = [one.backup_until for one in erasure.datasets if one.reason in ("in_backup", "backup_still_fed")]
    backups_until = day(max(filter(None, expiries), default=None)) if all(expiries) else ""
    yield case, {"anything_erased": bool(cleared), "in_backups": bool(expiries), "backups_until": backups_until}
    if cleared:
        erased = {"categories": writer.categories(cleared), "purposes": writer.purposes(cleared)}
        yield from [("what_was_erased", {**erased, "kept": kept})] if any(erased.values()) else ()
    if kept:
        yield "what_is_kept", {"kept": kept}
    if expiries and (cleared or not kept):
        yield "backups", {"backups_until": backups_until, "kept": kept}
    if notices := erasure.notices:
        told = [
            {"name": one.recipient, "sent": day(one.sent_at), "confirmed": day(one.confirmed_at)}
            for one in notices
            if one.sent_at
        ]
        yield "who_was_told", {"told": told, "not_told": [one.recipient for one in notices if not one.sent_at]}


def _emptied(cleared: list[DatasetVerdict]) -> list[str]:
    """Leave out the copies in which the person was sought and never found: nothing of theirs was erased there."""
    if any(one.former_matches for one in cleared):  # The search was in time to see their rows.
        return [one.dataset for one in cleared if one.former_matches or not (one.searched_at and one.search_can_tell)]
    return [one.dataset for one in cleared if one.reason != "rows_not_found"]


def _kept(writer: _Writer, verdicts: list[DatasetVerdict]) -> list[dict[str, object]]:
    """Return one entry for each reason and end, with the kinds of data that it covers."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for one in verdicts:
        why = writer.word(one.ground) if one.ground else one.explanation.partition(": ")[2].rstrip(".")
        retention = ", ".join(period_in_words(text, writer.say) for text in writer.tagged([one.dataset], "retention"))
        key = why, writer.cited(one.ground_provision), writer.day(one.kept_until), retention
        alike.setdefault(key, []).append(one.dataset)
    return [
        {
            **dict(zip(("why", "provision", "until", "retention"), key, strict=True)),
            "categories": writer.categories(names),
        }
        for key, names in alike.items()
    ]


def notice(
    snapshot: Snapshot,
    language: Language,
    request_id: str,
    recipient: str | None = None,
    template: LetterTemplate | None = None,
) -> Report:
    """Write to one recipient, so that none learns of the others."""
    writer = _Writer(snapshot, language, request_id, template)
    if (status := writer.erasure.status) in _SET_ASIDE:
        raise UserError(f"{request_id} is {status}, and a notice would have its recipient erase the data")
    if not (notices := {one.recipient.casefold(): one for one in writer.erasure.notices}):
        raise UserError(f"no notice is owed for {request_id}: nothing was erased, or no outside recipient got the data")
    only = next(iter(notices)) if len(notices) == 1 else ""
    if not (found := notices.get((recipient or only).strip().casefold())):
        names = "; ".join(one.recipient for one in notices.values())
        raise UserError(f"name one recipient of the data of {request_id}: {names}")
    about = {
        "categories": writer.categories(found.datasets),
        "purposes": writer.purposes(found.datasets, found.through),
    }
    return writer.letter("notice", "notice_title", [("notice", {**about, "recipient": found.recipient})])


def notices(
    snapshot: Snapshot,
    ids: list[str],
    language: Language,
    recipient: str | None,
    own: LetterTemplate | None,
    tell: Callable[[str], None],
) -> Iterator[tuple[str, Report]]:
    """Yield the notices that are still to be sent, each with a name for its file. Then tell how to record them."""
    owed, only = defaultdict[str, list[str]](list), (recipient or "").strip().casefold()
    for erasure in (read_erasure(snapshot, request_id) for request_id in ids):
        for one in erasure.notices if erasure.status == "open" else ():
            if one.state in UNSENT and only in ("", one.recipient.casefold()):
                owed[one.recipient].append(erasure.id)
    if not owed:
        raise UserError(f"none of these requests has a notice to send{f' to {recipient}' if recipient else ''}")
    stems = file_stems(ids)
    for name, stem in file_stems(sorted(owed)).items():
        yield from ((f"notice-{stem}--{stems[one]}", notice(snapshot, language, one, name, own)) for one in owed[name])
    for name, requests in sorted(owed.items()):
        command = ["lineagewatch", "erasure", "notify", *requests, "--recipient", name, "--reason", "REASON"]
        tell(f"Once they are sent: {join(command)}")
