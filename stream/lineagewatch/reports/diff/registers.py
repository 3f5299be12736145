"""Where a register and the record disagree. A field that the register leaves empty says nothing."""

from collections.abc import Callable, Iterator
from functools import partial

from lineagewatch.common.near_names import near
from lineagewatch.events.names import canonical, split_name
from lineagewatch.reports.art30.model import Activity
from lineagewatch.reports.art30.record import Art30Record
from lineagewatch.reports.diff.model import FIELDS, Difference, owner_of, values_of
from lineagewatch.reports.diff.records import emitted_purposes
from lineagewatch.reports.model import Stated, all_stated
from lineagewatch.reports.register.meanings import listed, meaning_of
from lineagewatch.reports.register.model import Entry, Register, folded

_SINGLE = ("purpose", "legal_basis", "domain")
# The record holds every version that ever ran, and a register names those in use.
_MAY_OMIT = ("model_versions",)


class _Index:
    """Finds an activity by its name: in full, in any spelling, or without its namespace if only one has it."""

    def __init__(self, activities: list[Activity]) -> None:
        self.names = [activity.name for activity in activities]
        self._ways: list[dict[str, list[Activity]]] = [{}, {}, {}]
        for activity in activities:
            for way, key in zip(
                self._ways, (activity.name, folded(activity.name), folded(split_name(activity.name)[1])), strict=True
            ):
                way.setdefault(key, []).append(activity)

    def find(self, name: str) -> Activity | None:
        found = (
            way.get(key, []) for way, key in zip(self._ways, (name, folded(name), folded(name)), strict=True) if key
        )
        return next((matches[0] for matches in found if len(matches) == 1), None)


def compare(register: Register, record: Art30Record) -> Iterator[Difference]:
    index = _Index(record.activities)
    covered: set[str] = set()
    standing = _standing_purposes(record)
    groups = {folded(group.name): group.members for group in record.groups if group.by == "policy"}
    no_activities = {*record.orchestrators, *record.statements}
    for entry in register.entries:
        at_row = partial(Difference, owner=entry.text("owner") or None, place=entry.place)
        names = listed(entry.said.get("job", ()), index.names, str)
        names = names or groups.get(folded(entry.text("name"))) or [entry.text("name")]
        purpose = all_stated(filter(None, [entry.text("purpose")]), "declared")
        found = []
        for name in names:
            if activity := index.find(name):
                found.append(activity)
            elif name not in no_activities:
                yield at_row(kind="unknown_activity", activity=name, near=near(name, index.names))
        covered.update(activity.name for activity in found)
        yield from (at_row(kind="stopped_activity", activity=activity.name) for activity in found if activity.dormant)
        for field in FIELDS:
            if field in entry.said and found:
                # A row that stands for several jobs gives each its purpose, and all together their lists.
                for group in [[activity] for activity in found] if field in _SINGLE else [found]:
                    yield from _disagreement(entry, field, group, record, at_row)
        if purpose and folded(purpose[0].value) not in standing:
            yield at_row(kind="purpose_not_emitted", activity=", ".join(names), field="purpose", old=purpose)
    for matched in record.activities:
        if matched.name not in covered and matched.personal is not False and not matched.dormant:
            said = values_of(matched, "purpose")
            yield Difference(
                kind="unlisted_activity", activity=matched.name, field="purpose", new=said, owner=owner_of(matched)
            )


def _standing_purposes(record: Art30Record) -> set[str]:
    """Return the purposes that are emitted, and those that have only ever stood in the policy."""
    current = [activity.purpose for activity in record.activities if activity.purpose and not activity.dormant]
    earlier = {purpose.value for activity in record.activities for purpose in activity.earlier_purposes}
    return set(map(folded, emitted_purposes(record) | ({purpose.value for purpose in current} - earlier)))


def _dataset_meaning(known: list[Stated], aliases: dict[str, str]) -> Callable[[str], str]:
    """Return a function from a typed dataset name to the full one. People leave out the namespace."""
    short = {split_name(stated.value)[1].casefold(): stated.value for stated in known}

    def meaning(text: str) -> str:
        name = canonical(text)
        return short.get(text.casefold()) or aliases.get(name, name)

    return meaning


def _disagreement(
    entry: Entry, field: str, activities: list[Activity], record: Art30Record, at_row: Callable[..., Difference]
) -> Iterator[Difference]:
    known = list(dict.fromkeys(value for activity in activities for value in values_of(activity, field)))
    meaning = _dataset_meaning(known, record.aliases) if field in ("reads", "writes") else meaning_of(field)
    claimed = (
        [entry.text(field)]
        if field in _SINGLE
        else listed(entry.said[field], (stated.value for stated in known), meaning)
    )
    claimed = [text for text in claimed if text] or ["none"]
    ours, theirs = {meaning(stated.value) for stated in known}, set(map(meaning, claimed))
    surplus = all_stated((text for text in claimed if meaning(text) not in ours), "declared")
    lacking = [stated for stated in known if meaning(stated.value) not in theirs]
    if not known and theirs == {"none"}:
        return
    if surplus or (lacking and field not in _MAY_OMIT):
        name = ", ".join(activity.name for activity in activities)
        yield at_row(
            kind="contradiction" if known else "unconfirmed", activity=name, field=field, old=surplus, new=lacking
        )
