"""An activity's values as the cells of a report."""

from collections.abc import Sequence

from lineagewatch.reports.art30 import DISCLOSED, KEYRING_MEASURE
from lineagewatch.reports.art30.activities import SEARCH, Activity, ActivityLimit
from lineagewatch.reports.model import Cell, Value, in_brief, period, plain, stated
from lineagewatch.reports.words import Language, Words
from lineagewatch.rules.retention import parts_of
from lineagewatch_emit import LEGAL_BASES

_MOST_NAMED = 3
PERIOD_UNITS = {
    "years": ("year", "years"),
    "months": ("month", "months"),
    "weeks": ("week", "weeks"),
    "days": ("day", "days"),
    "hours": ("hour", "hours"),
    "minutes": ("minute", "minutes"),
    "seconds": ("second", "seconds"),
}


def headings(say: Words) -> dict[str, str]:
    """Return the column headings by field of Activity, in the record's order."""
    return {
        "purpose": say("(b) Purpose"),
        "legal_basis": say("Legal basis"),
        "earlier_purposes": say("Other purposes stated"),
        "personal": say("Personal data"),
        "subjects": say("(c) Data subjects"),
        "data_categories": say("(c) Categories of data"),
        "special_categories": say("(c) Special categories"),
        "recipients": say("(d) Recipients"),
        "transfers": say("(e) Transfers to third countries"),
        "residency": say("Residency"),
        "retention": say("(f) Retention"),
        "retention_by_dataset": say("Retention by dataset"),
        "legal_holds": say("Legal holds"),
        "limits": say("Limits on the data"),
        "breaches": say("Breaches of limits"),
        "security_measures": say("(g) Security measures"),
        "reads": say("Reads"),
        "writes": say("Writes"),
        "unclassified": say("Unclassified"),
        "runs": say("Runs"),
        "model_versions": say("Model versions"),
        "domain": say("Domain"),
        "owner": say("Owner"),
    }


def required(values: Sequence[Value], say: Words) -> Cell:
    return values or plain(say("not stated"), tone="warn")


def personal_cell(personal: bool | None, say: Words) -> Cell:
    return plain({True: say("yes"), False: say("no"), None: say("not known")}[personal])


def basis_cell(activity: Activity, say: Words) -> list[Value]:
    if not (basis := activity.legal_basis):
        return []
    if not activity.legal_basis_valid:
        return [Value(say("{basis} (no basis under Art. 6(1))", basis=basis.value), basis.origin, "bad")]
    letter = "abcdef"[LEGAL_BASES.index(basis.value)]
    return [Value(say("{basis}, Art. 6(1)({letter})", basis=say(basis.value), letter=letter), basis.origin)]


def cells_of(activity: Activity, say: Words) -> dict[str, Cell]:
    """Return a cell for each of the headings."""
    breached = (limit for limit in activity.limits if limit.breached)
    cells: dict[str, Cell] = {
        "legal_basis": basis_cell(activity, say),
        "personal": personal_cell(activity.personal, say),
        "transfers": [Value(transfer.in_full, transfer.origin) for transfer in activity.transfers or ()],
        "retention_by_dataset": [
            Value(f"{kept.dataset}: {_period_beside_its_words(kept.value, say)}", kept.origin)
            for kept in activity.retention_by_dataset
        ],
        "security_measures": [
            Value(say(one.value) if one.value == KEYRING_MEASURE else one.value, one.origin)
            for one in activity.security_measures or ()
        ],
        "limits": _limits_cell(activity.limits, say),
        "breaches": plain(*(_breach_in_words(activity.name, limit, say) for limit in breached), tone="bad"),
        "unclassified": plain(*activity.unclassified, tone="warn"),
        "runs": runs_cell(activity, say),
    }
    for field in headings(say).keys() - cells.keys():
        cells[field] = stated(getattr(activity, field))
    cells["retention"] = retention_cell([activity], say, in_words=say.language is not Language.EN)
    if say.language is not Language.EN:
        for field in ("subjects", "data_categories", "special_categories"):
            cells[field] = [
                Value(say("none"), value.origin) if value.text.lower() == "none" else value for value in cells[field]
            ]
    for field in DISCLOSED:
        if getattr(activity, field) == []:
            cells[field] = plain(say("none"), origin="asserted")
    if activity.personal is not False:
        for field in ("purpose", "legal_basis", "subjects", "retention", *DISCLOSED):
            cells[field] = required(cells[field], say)
        if not activity.special_categories:
            cells["data_categories"] = required(cells["data_categories"], say)
    return {field: cells[field] for field in headings(say)}


def retention_cell(activities: list[Activity], say: Words, in_words: bool) -> list[Value]:
    """List the periods, and the datasets that are not under any of them."""
    periods = (said for activity in activities for said in activity.retention)
    cell = list(
        dict.fromkeys(Value(period_in_words(one.value, say) if in_words else one.value, one.origin) for one in periods)
    )
    without = {name for activity in activities for name in activity.without_retention}
    without.update(
        one.name for one in activities if one.personal is not False and not (one.retention or one.without_retention)
    )
    if cell and without:
        cell += plain(say("not stated for {names}", names=in_brief(sorted(without), _MOST_NAMED, say)), tone="warn")
    return cell


def _limits_cell(limits: list[ActivityLimit], say: Words) -> Cell:
    """Name each limit once, by where it was set. Retention has columns of its own."""
    lines = []
    for limit in limits:
        allowed, origin = ", ".join(limit.allowed) or say("no purpose"), limit.path[0]
        if limit.kind == "purpose":
            lines.append(Value(say("only for {allowed} (set on {origin})", allowed=allowed, origin=origin), "asserted"))
        elif limit.kind == "residency":
            text = say("leaves {allowed} only with safeguards ({origin})", allowed=allowed, origin=origin)
            lines.append(Value(text, "asserted"))
    return list(dict.fromkeys(lines))


def _breach_in_words(job: str, limit: ActivityLimit, say: Words) -> str:
    allowed, actual = ", ".join(limit.allowed) or say("no purpose"), limit.actual
    path = " → ".join([limit.path[0], "…", *limit.path[1:]] if limit.path_omitted else limit.path)
    if limit.kind == "retention":
        return say("{dataset} keeps data for longer than {allowed}", dataset=limit.dataset, allowed=allowed)
    blanks = {"job": job, "allowed": allowed, "actual": actual, "path": path}
    if limit.kind == "purpose":
        return say("{job} uses data for {actual} that is only for {allowed}: {path}", **blanks)
    return say("{job} moves data from {allowed} to {actual} without safeguards: {path}", **blanks)


def period_in_words(written: str, say: Words) -> str:
    """Spell out a period such as `3y`, `90 days` or `P1Y6M`. One with two readings, as `6m`, stays as it is."""
    words = []
    for unit, number in parts_of(written).items():
        singular, plural = PERIOD_UNITS[unit]
        words.append(f"{number} {say(singular if number == 1 else plural)}")
    return " ".join(words) or written


def _period_beside_its_words(written: str, say: Words) -> str:
    words = period_in_words(written, say)
    if written.startswith("P") and words != written:
        return f"{words} ({written})"
    return written if say.language is Language.EN else words


def runs_cell(activity: Activity, say: Words) -> Cell:
    runs = activity.runs
    if activity.name == SEARCH:
        return plain(say("Lineagewatch's own processing. Values that the policy does not give are its defaults."))
    if not runs.first or not runs.last:
        return plain(
            say("no run was reported") if activity.job else say("no lineage: listed in the policy"), tone="warn"
        )
    counts = say("{completed} completed, {failed} failed, {unfinished} unfinished", **dict(runs))
    span = say.when(runs.first) if runs.total == 1 else period(runs.first, runs.last, say)
    stopped = say("It seems to have stopped running.") if activity.dormant else None
    return [*plain(counts, say("started {time}", time=span), origin="emitted"), *plain(stopped, tone="warn")]
