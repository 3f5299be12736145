"""What changed from one record to another."""

from collections.abc import Iterator

from lineagewatch.reports.art30.model import Activity
from lineagewatch.reports.art30.record import Art30Record
from lineagewatch.reports.diff.model import FIELDS, Difference, DifferenceKind, owner_of, values_of
from lineagewatch.reports.model import Stated


def emitted_purposes(record: Art30Record) -> set[str]:
    """Return the purposes that are emitted by jobs that still run."""
    running = (activity.purpose for activity in record.activities if not activity.dormant)
    return {purpose.value for purpose in running if purpose and purpose.origin == "emitted"}


def compare(old: Art30Record, new: Art30Record) -> Iterator[Difference]:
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
        lost = any(stated.origin == "emitted" for stated in was) and not any(
            stated.origin == "emitted" for stated in now
        )
        if lost or {stated.value for stated in was} != {stated.value for stated in now}:
            gone, come = (
                [stated for stated in was if stated not in now],
                [stated for stated in now if stated not in was],
            )
            kind: DifferenceKind = "lost_evidence" if lost else "changed"
            yield Difference(kind=kind, activity=new.name, field=field, old=gone, new=come, owner=owner_of(new))
    if unclassified := sorted(
        {stated.value for stated in (*old.reads, *old.writes)} & {*new.unclassified} - {*old.unclassified}
    ):
        names = [Stated(value=name, origin="emitted") for name in unclassified]
        yield Difference(kind="lost_evidence", activity=new.name, field="unclassified", new=names, owner=owner_of(new))


def _no_longer_emitted(old: Art30Record, new: Art30Record) -> Iterator[Difference]:
    """Yield the purposes that no running job emits any more, but that the new record still lists."""
    gone = emitted_purposes(old) - emitted_purposes(new)
    for activity in new.activities:
        if activity.purpose and activity.purpose.value in gone:
            was = Stated(value=activity.purpose.value, origin="emitted")
            yield _whole("purpose_not_emitted", activity, [was], [activity.purpose])
