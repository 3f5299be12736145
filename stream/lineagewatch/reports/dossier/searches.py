"""What the searches showed of one request, in words. The pages and the terminal use them too."""

from collections.abc import Collection, Iterator

from lineagewatch.reports.model import Cell, Columns, Note, Section, Table, count, dated, in_brief, plain
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.model import LACKS_EVENTS, DatasetVerdict, ErasureReport, SearchedStore, SearchMatch
from lineagewatch_emit import PLACES

#: What the emitter calls a key. A match's form is one of these, or a hash of one.
KEYS = ("an address", "a phone number", "an IBAN", "a UUID", "an id", "a long number", "a number", "a word")
_HASHES = ("MD5", "SHA-1", "SHA-256")
_MOST_NAMED = 5


def is_hashed(match: SearchMatch) -> bool:
    return match.form.partition(" of ")[0] in _HASHES


def _form(match: SearchMatch, say: Words) -> str:
    """Translate a form. One that a later emitter brought stays as it is."""
    digest, _, key = match.form.rpartition(" of ")
    if key not in KEYS:
        return match.form
    return say("{hash} of {key}", hash=digest, key=say(key)) if digest else say(key)


def match_text(match: SearchMatch, say: Words) -> str:
    """Say, for example: `current rows (2): an address in body`."""
    what = _form(match, say)
    if match.columns:
        what = say("{form} in {columns}", form=what, columns=", ".join(match.columns))
    return f"{say(PLACES[match.place])} ({match.count}): {what}"


def search_lines(verdict: DatasetVerdict, say: Words, most: int | None = _MOST_NAMED) -> list[Note]:
    """List what was found in one copy, what was unread, and what has gone: the first few of each."""
    groups = [
        [Note(say("found in {match}", match=match_text(one, say)), "bad") for one in verdict.matches],
        [Note(say("not read: {what}", what=say.cite(what)), "warn") for what in verdict.unread],
        [Note(say("no longer in {match}", match=match_text(one, say)), "quiet") for one in verdict.former_matches],
    ]
    lines = []
    for group in groups:
        lines += group[:most]
        if most and group[most:]:
            lines.append(Note(say("And {count} more, which the dossier lists.", count=len(group[most:])), "quiet"))
    if not verdict.search_can_tell and verdict.reason != "search_cannot_tell":
        lines.append(Note(say("it has personal columns and no key, so a search cannot tell"), "warn"))
    return lines


def search_notes(erasure: ErasureReport, say: Words) -> Iterator[Note]:
    """Say whether the person has come back, what a complete request rests on, and which searches do not count."""
    if erasure.status == "withdrawn":
        return
    if back := [verdict.dataset for verdict in erasure.datasets if verdict.reason == "reappeared"]:
        names = in_brief(back, _MOST_NAMED, say)
        yield Note(say("The person had gone, and a search has found them again in: {names}.", names=names), "bad")
    assurance = None if erasure.result == "no_data" else erasure.assurance  # That outcome says what it rests on.
    if assurance == "seen":
        yield Note(say("Assurance: seen. A search read each cleared copy, and no longer found the person."), "good")
    elif assurance and erasure.stores and erasure.not_searched:
        text = say(
            "Assurance: reported. No search saw these copies to be clear, so they rest on events, counts or "
            "somebody's word: {names}.",
            names=in_brief(erasure.not_searched, _MOST_NAMED, say),
        )
        yield Note(text, "warn")
    elif assurance:
        yield Note(say("Assurance: reported. It rests on events, counts or somebody's word, and on no search."), "warn")
    if failing := [store.store for store in erasure.stores if store.problem]:
        names = in_brief(failing, _MOST_NAMED, say)
        yield Note(say("The latest search of these stores does not count: {names}.", names=names), "warn")


def not_anonymous(erasure: ErasureReport, not_personal: Collection[str]) -> list[str]:
    """Return the datasets in which the person was found as a hash, or though they are classified as not personal."""
    return [
        verdict.dataset
        for verdict in erasure.datasets
        if (matches := [*verdict.matches, *verdict.former_matches])
        and (verdict.dataset in not_personal or any(map(is_hashed, matches)))
    ]


def _problem(store: SearchedStore, say: Words) -> Cell:
    if not store.problem:
        return []
    return plain(say(LACKS_EVENTS) if store.problem == LACKS_EVENTS else say.cite(store.problem), tone="warn")


def searches_sections(erasure: ErasureReport, say: Words) -> list[Section]:
    """List where the person was sought and found. Each table has a section of its own, which names its sheet."""
    stores: Columns[SearchedStore] = {
        say("Store"): lambda store: plain(store.store),
        say("Last whole search"): lambda store: dated(store.searched_at, say) or plain(say("none"), tone="warn"),
        say("Why a later one does not count"): lambda store: _problem(store, say),
    }
    found = [(one, match, True) for one in erasure.datasets for match in one.matches]
    found += [(one, match, False) for one in erasure.datasets for match in one.former_matches]
    nowhere = say("No search has looked for this person.") if not found else say("none")
    sections = [Section(say("Stores searched"), [Table.of(erasure.stores, stores, nowhere)])]
    if erasure.kind == "access" or not (erasure.stores or found):
        return sections
    rows = [
        [
            plain(verdict.dataset),
            plain(say(PLACES[match.place])),
            plain(", ".join(match.columns)),
            plain(_form(match, say)),
            count(match.count),
            plain(say("not seen to be gone"), tone="quiet" if verdict.state == "exempt" else "bad")
            if stands
            else plain(say("gone")),
        ]
        for verdict, match, stands in found
    ]
    headings = [say("Dataset"), say("Place"), say("Columns"), say("Form"), say("Count"), say("Since then")]
    sections.append(Section(say("Where the person was found"), [Table(headings, rows, say("Nowhere."))]))
    partly_read = (one for one in erasure.datasets if one.unread)
    if unread := [[plain(one.dataset), plain(*map(say.cite, one.unread), tone="warn")] for one in partly_read]:
        sections.append(Section(say("Not read by the search"), [Table([say("Dataset"), say("Why")], unread)]))
    return sections
