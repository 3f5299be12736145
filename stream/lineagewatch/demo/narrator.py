"""Asks the monitor, and shows its answers."""

from collections.abc import Collection
from pathlib import Path

from rich.text import Text

from lineagewatch.alerts.model import Alert
from lineagewatch.demo.screen import Screen, ScreenLine, columns, link
from lineagewatch.demo.watch import Watch
from lineagewatch.queries.catalog.datasets import DatasetsQuestion
from lineagewatch.queries.catalog.jobs import JobQuestion, JobsQuestion
from lineagewatch.queries.erasures import ErasureQuestion
from lineagewatch.rules.registry import KINDS

_STYLES = {"critical": "bold red", "warning": "bold yellow", "stale": "bold red", "cleared": "green", "exempt": "blue"}
_KEY_OF_PAGE = {"dataset": "name", "job": "name", "erasure": "id"}


class Narrator:
    """Shows what the monitor says. Files in `folder` go by their own names, since a path would not fit a line."""

    def __init__(self, screen: Screen, watch: Watch, folder: Path) -> None:
        self._screen, self._watch = screen, watch
        self._files = f"file://localhost{folder.resolve()}/"

    def jobs(self) -> None:
        self._watch.caught_up()
        jobs = [self._watch.ask(JobQuestion(name=brief.job)) for brief in self._watch.ask(JobsQuestion()).jobs]
        rows: list[list[ScreenLine]] = [[Text(title, "dim") for title in ("job", "purpose", "legal basis")]]
        for job in sorted(jobs, key=lambda job: job.first_seen):
            rows.append([job.job, *(said.value if said else "none" for said in (job.purpose, job.legal_basis))])
        self._screen.quote(columns(rows))

    def totals(self) -> None:
        answer, datasets = self._watch.caught_up(), self._watch.ask(DatasetsQuestion()).datasets
        events = answer.basis.scope.accepted if answer.basis.scope else 0
        classified = sum(dataset.classification != "unclassified" for dataset in datasets)
        firing = (f"alerts firing: {answer.total}", "bold red" if answer.total else "bold green")
        self._screen.quote(
            [Text.assemble(f"{events} events, {classified} of {len(datasets)} datasets classified, ", firing)]
        )

    def fired(self, subjects: Collection[str], in_full: bool = True) -> None:
        for change in self._watch.published(subjects, "firing"):
            alert = change.alert
            lines = [self._headline(alert.severity.upper(), _STYLES[alert.severity], alert)]
            if in_full:
                shown_by = f"{alert.evidence.job} at {alert.evidence.time:%H:%M:%S} UTC"
                details = {"wrong": alert.summary, "evidence": shown_by, "owner": alert.owner, "next": alert.action}
                for label, words in details.items():
                    lines += self._screen.labelled(label, self._short(words or ""))
                subject = KINDS[alert.kind].subject
                page, key = f"/{subject}", _KEY_OF_PAGE[subject]
                lines.append(link(self._watch.link(page, **{key: alert.subject})))
            self._screen.quote(lines)

    def resolved(self, subjects: Collection[str]) -> None:
        changes = self._watch.published(subjects, "resolved")
        self._screen.quote(self._headline("RESOLVED", "bold green", change.alert) for change in changes)

    def verdicts(self, erasure: str) -> None:
        self._watch.caught_up()
        verdicts = self._watch.ask(ErasureQuestion(id=erasure)).datasets
        rows: list[list[ScreenLine]] = [
            [
                Text(f"{verdict.state:8}", _STYLES.get(verdict.state, "yellow")),
                self._short(verdict.dataset),
                verdict.reason.replace("_", " "),
            ]
            for verdict in sorted(verdicts, key=lambda verdict: (len(verdict.path), verdict.dataset))
        ]
        self._screen.quote(columns(rows))

    def verdict(self, erasure: str, location: Path) -> None:
        """Show the verdict on one table, and what it rests on."""
        self._watch.caught_up()
        verdicts = self._watch.ask(ErasureQuestion(id=erasure)).datasets
        for verdict in verdicts:
            if self._short(verdict.dataset) == location.name:
                state = (f"{verdict.state:12}", _STYLES.get(verdict.state, "yellow"))
                basis = " (observed)" if verdict.observed else " (so the job says)"
                reason = verdict.reason.replace("_", " ")
                self._screen.quote([Text.assemble(state, f"{location.name}  {reason}", (basis, "dim"))])

    def _headline(self, word: str, style: str, alert: Alert) -> Text:
        return Text.assemble((f"{word:10}", style), f"{alert.kind} ", (self._short(alert.subject), "bold"))

    def _short(self, words: str) -> str:
        return words.replace(self._files, "")
