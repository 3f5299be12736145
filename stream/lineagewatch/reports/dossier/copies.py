"""Each copy's verdict in a dossier, with what shows it."""

from lineagewatch.reports.dossier.advice import worded
from lineagewatch.reports.dossier.tree import TONES
from lineagewatch.reports.model import Cell, Table, Value, count, dated, plain
from lineagewatch.reports.words import Language, Words
from lineagewatch.rules.erasure.explain.phrases import path_of, when
from lineagewatch.rules.erasure.explain.reasons import EXPLANATIONS
from lineagewatch.rules.erasure.model import DatasetVerdict, ErasureReport


def explanation(verdict: DatasetVerdict, say: Words) -> str:
    """Say why. It goes by the reason's code, since an older snapshot may have other English for it."""
    if say.language is Language.EN or verdict.reason not in EXPLANATIONS:
        return verdict.explanation
    hold = verdict.explanation.partition(": ")[2] if verdict.reason == "legal_hold" else ""
    return say(EXPLANATIONS[verdict.reason]) + (f": {hold}" if hold else "")


def _observations(verdict: DatasetVerdict, say: Words) -> list[Value]:
    seen = plain(say("the verdict rests on the table's own log or rows")) if verdict.observed else []
    if verdict.inspected_at:
        seen += plain(say("log and files inspected on {time}", time=when(verdict.inspected_at)))
    if verdict.probed_at:
        text = say("the person's rows counted on {time}: {rows}", time=when(verdict.probed_at), rows=verdict.rows_found)
        seen += plain(text, tone="bad" if verdict.rows_found else "")
    return seen


def _row(verdict: DatasetVerdict, erasure: ErasureReport, say: Words) -> list[Cell]:
    unreported = verdict.writes_without_lineage
    return [
        plain(verdict.dataset),
        [Value(say(verdict.state), verdict.origin, TONES[verdict.state])],
        plain(explanation(verdict, say)),
        plain(verdict.evidence.job),
        plain(verdict.evidence.run),
        dated(verdict.evidence.time),
        plain(path_of(verdict, " → ", "…")),
        _observations(verdict, say),
        plain(worded(verdict.settled_by, erasure, say)),
        dated(verdict.clears_at),
        plain(*verdict.aliases),
        count(unreported, "warn") if unreported else [],
    ]


def copies_table(erasure: ErasureReport, say: Words) -> Table:
    verdicts = sorted(erasure.datasets, key=lambda verdict: list(TONES).index(verdict.state))
    columns = [
        *(say("Dataset"), say("Verdict"), say("Why"), say("Job"), say("Run"), say("Time"), say("Path")),
        *(say("Observed"), say("What settles it"), say("Clears by itself"), say("Taken to be the same as")),
        say("Writes without lineage"),
    ]
    rows = [_row(verdict, erasure, say) for verdict in verdicts]
    return Table(columns, rows, say("No dataset has a verdict."), cards=True, main=True)
