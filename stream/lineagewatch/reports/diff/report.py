"""The report of differences."""

from typing import NamedTuple, get_args

from pydantic import Field

from lineagewatch.common.errors import UserError
from lineagewatch.reports.art30.cells import headings
from lineagewatch.reports.art30.record import Art30Record
from lineagewatch.reports.diff import records, registers
from lineagewatch.reports.diff.model import Difference, DifferenceKind
from lineagewatch.reports.model import Cell, Facts, Note, Report, Section, Table, Tone, count, plain, stated
from lineagewatch.reports.register.model import Register
from lineagewatch.reports.scope import Reason, ReportData, ReportScope, assemble, scope_facts
from lineagewatch.reports.words import Words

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
        found, old_scope, unread = registers.compare(old.content, new.content), None, old.content.unread
        more = Reason(code="register", text=say("Rows of a register kept by hand"), count=len(old.content.entries))
        old_label, new_label = say("Register"), say("Record")
    else:
        found, old_scope, unread = records.compare(old.content, new.content), old.content.scope, []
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
    summary.append((say("Differences"), count(len(differences), "warn" if differences else "good")))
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
    return [
        plain(difference.activity),
        plain(say(finding), tone=tone),
        plain(difference.field and headings(say)[difference.field]),
        stated(difference.old),
        stated(difference.new) or plain(near, tone="quiet"),
        [*(plain(difference.owner) or plain(say("not stated"), tone="quiet")), *plain(difference.place, tone="quiet")],
    ]
