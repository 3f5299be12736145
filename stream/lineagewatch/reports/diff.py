"""The report of differences: from one Art. 30 record to another, or between a register and the record."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, Field

from lineagewatch.common.errors import UserError
from lineagewatch.common.text import near
from lineagewatch.events.names import canonical, split_name
from lineagewatch.reports.art30 import DISCLOSED, KEYRING_MEASURE
from lineagewatch.reports.art30.activities import Activity
from lineagewatch.reports.art30.cells import headings
from lineagewatch.reports.art30.record import Art30Record
from lineagewatch.reports.meanings import listed, meaning_of
from lineagewatch.reports.model import (
    Cell,
    Facts,
    Note,
    Report,
    Section,
    Stated,
    Table,
    Tone,
    Value,
    all_stated,
    count,
    plain,
)
from lineagewatch.reports.register import Entry, Register, folded
from lineagewatch.reports.scope import Reason, ReportData, ReportScope, assemble, scope_facts
from lineagewatch.reports.words import Words

DifferenceKind = Literal[
    "contradiction",
    "unknown_activity",
    "unlisted_activity",
    "unconfirmed",
    "new_activity",
    "vanished_activity",
    "stopped_activity",
    "changed",
    "lost_evidence",
    "purpose_not_emitted",
]

# The fields of Activity that are compared.
FIELDS = (
    *("purpose", "legal_basis", "subjects", "data_categories", "special_categories", "recipients", "transfers"),
    *("residency", "retention", "security_measures", "reads", "writes", "model_versions", "domain"),
)

_SINGLE = ("purpose", "legal_basis", "domain")
# The record holds every version that ever ran, and a register names those in use.
_MAY_OMIT = ("model_versions",)

KINDS: dict[DifferenceKind, tuple[str, Tone]] = {
    "contradiction": ("contradiction", "bad"),
    "unknown_activity": ("not in the record", "bad"),
    "unlisted_activity": ("not in the register", "warn"),
    "unconfirmed": ("the record does not say", "warn"),
    "new_activity": ("new activity", "warn"),
    "vanished_activity": ("vanished activity", "warn"),
    "stopped_activity": ("no longer runs", "warn"),
    "changed": ("changed", "warn"),
    "lost_evidence": ("lost evidence", "bad"),
    "purpose_not_emitted": ("listed, but nothing emits it", "warn"),
}


class Difference(BaseModel):
    kind: DifferenceKind
    activity: str
    field: str | None = None
    old: list[Stated] = Field([], description="Against a register: what the register says.")
    new: list[Stated] = Field([], description="Against a register: what the record says.")
    owner: str | None = Field(None, description="The register row's, or else the activity's.")
    place: str | None = Field(None, description="The row or line of the register.")
    near: list[str] = Field([], description="Activities with a similar name.")


def values_of(activity: Activity, field: str) -> list[Stated]:
    """Return a field's values, or an empty list if nobody stated any. A stated "none" is a value."""
    said = getattr(activity, field)
    if said == [] and field in DISCLOSED:
        return [Stated(value="none", origin="asserted")]
    if field == "transfers":
        return [Stated(value=transfer.in_full, origin=transfer.origin) for transfer in said or ()]
    return [said] if isinstance(said, Stated) else list(said or ())


def owner_of(activity: Activity) -> str | None:
    return activity.owner.value if activity.owner else None


def emitted_purposes(record: Art30Record) -> set[str]:
    """Return the purposes that are emitted by jobs that still run."""
    running = (activity.purpose for activity in record.activities if not activity.dormant)
    return {purpose.value for purpose in running if purpose and purpose.origin == "emitted"}


def compare_records(old: Art30Record, new: Art30Record) -> Iterator[Difference]:
    before, after = (
        {(activity.name, activity.job): activity for activity in record.activities} for record in (old, new)
    )
    for key, activity in after.items():
        if key not in before:
            yield _whole("new_activity", activity, [], values_of(activity, "purpose"))
        else:
            yield from _changes(before[key], activity, new.aliases)
    statements = set(new.statements)  # An older record has them as activities.
    for key, activity in before.items():
        if key not in after and activity.job not in statements:
            yield _whole("vanished_activity", activity, values_of(activity, "purpose"), [])
    yield from _no_longer_emitted(old, new)


def _whole(kind: DifferenceKind, activity: Activity, old: list[Stated], new: list[Stated]) -> Difference:
    return Difference(kind=kind, activity=activity.name, field="purpose", old=old, new=new, owner=owner_of(activity))


def _changes(old: Activity, new: Activity, aliases: dict[str, str]) -> Iterator[Difference]:
    if new.dormant and not old.dormant:
        yield _whole("stopped_activity", new, values_of(old, "purpose"), [])
    for field in FIELDS:
        was, now = values_of(old, field), values_of(new, field)
        if field in ("reads", "writes"):  # A link that arrived since may have changed the name that is shown.
            was = [Stated(value=aliases.get(stated.value, stated.value), origin=stated.origin) for stated in was]
        lost = _is_emitted(was) and not _is_emitted(now)
        if lost or {stated.value for stated in was} != {stated.value for stated in now}:
            gone, come = [one for one in was if one not in now], [one for one in now if one not in was]
            kind: DifferenceKind = "lost_evidence" if lost else "changed"
            yield Difference(kind=kind, activity=new.name, field=field, old=gone, new=come, owner=owner_of(new))
    classified = {stated.value for stated in (*old.reads, *old.writes)} - {*old.unclassified}
    if names := all_stated(sorted(classified.intersection(new.unclassified)), "emitted"):
        yield Difference(kind="lost_evidence", activity=new.name, field="unclassified", new=names, owner=owner_of(new))


def _is_emitted(values: list[Stated]) -> bool:
    return any(stated.origin == "emitted" for stated in values)


def _no_longer_emitted(old: Art30Record, new: Art30Record) -> Iterator[Difference]:
    """Yield the purposes that no running job emits any more, but that the new record still lists."""
    gone = emitted_purposes(old) - emitted_purposes(new)
    for activity in new.activities:
        if activity.purpose and activity.purpose.value in gone:
            was = Stated(value=activity.purpose.value, origin="emitted")
            yield _whole("purpose_not_emitted", activity, [was], [activity.purpose])


class _Index:
    """Finds an activity by its name: in full, in any spelling, or without its namespace if only one has it."""

    def __init__(self, activities: list[Activity]) -> None:
        self.names = [activity.name for activity in activities]
        self._exact, self._folded, self._short = (defaultdict[str, list[Activity]](list) for _ in range(3))
        for activity in activities:
            self._exact[activity.name].append(activity)
            self._folded[folded(activity.name)].append(activity)
            self._short[folded(split_name(activity.name)[1])].append(activity)

    def find(self, name: str) -> Activity | None:
        loosely = (self._folded[key], self._short[key]) if (key := folded(name)) else ()
        return next((matches[0] for matches in (self._exact[name], *loosely) if len(matches) == 1), None)


def compare_register(register: Register, record: Art30Record) -> Iterator[Difference]:
    """Yield where they disagree. A field that the register leaves empty says nothing."""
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
            yield _whole("unlisted_activity", matched, [], values_of(matched, "purpose"))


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
    values = (stated.value for stated in known)
    claimed = [entry.text(field)] if field in _SINGLE else listed(entry.said[field], values, meaning)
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


class Side(NamedTuple):
    name: str
    content: Art30Record | Register


class Diff(ReportData):
    """`scope` is that of the newer record, or of the only one."""

    old: str
    new: str
    old_scope: ReportScope | None = Field(description="Null against a register.")
    differences: list[Difference]
    not_compared: list[str] = Field(description="The register's other columns, keys, rows and sheets.")


def build(old: Side, new: Side, say: Words) -> tuple[Report, int]:
    """Return the report, and how many differences it lists."""
    if isinstance(new.content, Register):
        old, new = new, old
    if isinstance(new.content, Register):
        raise UserError("both sides are registers: one must be a snapshot, events, a monitor or a JSON record")
    if isinstance(old.content, Register):
        found, old_scope, unread = compare_register(old.content, new.content), None, old.content.unread
        more = Reason(code="register", text=say("Rows of a register kept by hand"), count=len(old.content.entries))
        old_label, new_label = say("Register"), say("Record")
    else:
        found, old_scope, unread = compare_records(old.content, new.content), old.content.scope, []
        text = say("Reasons why the old record does not stand on emitted evidence alone")
        more = Reason(code="old_record", text=text, count=len(old_scope.reasons))
        old_label, new_label = say("Old"), say("New")
    scope = new.content.scope
    if more.count:
        scope = scope.model_copy(update={"emitted_only": False, "reasons": [more, *scope.reasons]})
    differences = sorted(found, key=lambda difference: get_args(DifferenceKind).index(difference.kind))
    data = Diff(
        report="diff",
        scope=scope,
        old=old.name,
        new=new.name,
        old_scope=old_scope,
        differences=differences,
        not_compared=unread,
    )
    summary: list[tuple[str, Cell]] = [(old_label, plain(old.name)), (new_label, plain(new.name))]
    summary.append((say("Differences"), count(len(differences), "warn", "good")))
    if unread:
        summary.append((say("Not compared"), plain(", ".join(unread))))
    columns = [say("Activity"), say("Finding"), say("Item"), old_label, new_label, say("Owner")]
    table = Table(columns, [_row(difference, say) for difference in differences], say("No differences."), main=True)
    hint = Note(say("Of a list, only the values that differ are shown."), "quiet")
    sections = [
        Section(say("Summary"), [Facts(summary)]),
        Section(say("Differences"), [table, hint] if differences else [table]),
    ]
    if old_scope:
        sections.append(Section(say("Scope of the old record"), [scope_facts(old_scope, say)]))
    return assemble(say("Differences"), say("Record of processing activities"), sections, data, say), len(differences)


def _row(difference: Difference, say: Words) -> list[Cell]:
    finding, tone = KINDS[difference.kind]
    near = say("similar: {names}", names=", ".join(difference.near)) if difference.near else None

    def cell(values: list[Stated]) -> Cell:
        return [
            Value(say(one.value) if one.value in ("none", KEYRING_MEASURE) else one.value, one.origin) for one in values
        ]

    return [
        plain(difference.activity),
        plain(say(finding), tone=tone),
        plain(difference.field and headings(say)[difference.field]),
        cell(difference.old),
        cell(difference.new) or plain(near, tone="quiet"),
        [*(plain(difference.owner) or plain(say("not stated"), tone="quiet")), *plain(difference.place, tone="quiet")],
    ]
