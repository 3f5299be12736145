"""What the DPO takes away: snapshots of the running monitor, and reports computed from them."""

from pathlib import Path

from lineagewatch.demo.watch import Watch
from lineagewatch.reports.catalog import ReportName, build_report
from lineagewatch.reports.files import whole
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.reports.snapshot.read import open_snapshot
from lineagewatch.reports.words import Language


class Records:
    def __init__(self, watch: Watch, folder: Path) -> None:
        self._watch, self._folder = watch, folder
        #: The name of each file, and what it holds.
        self.written: dict[str, str] = {}

    def before_the_mend(self, erasure: str) -> None:
        snapshot = self._snapshot("snapshot-before.duckdb", "the monitor's state while the erasure was open")
        self._report(snapshot, ReportName.DOSSIER, f"erasure-{erasure}-before.pdf", "its dossier then", erasure)

    def at_the_end(self, erasures: dict[str, str]) -> None:
        """Write the last snapshot and its reports. `erasures` says, by id, what each dossier is about."""
        snapshot = self._snapshot("snapshot.duckdb", "the state now, with the history of the alerts")
        for erasure, about in erasures.items():
            self._report(snapshot, ReportName.DOSSIER, f"erasure-{erasure}.pdf", about, erasure)
        self._report(snapshot, ReportName.ART30, "art30.pdf", "the record of processing activities (Art. 30)")
        self._report(snapshot, ReportName.ART30, "art30.xlsx", "the same as a workbook")

    def _snapshot(self, file: str, about: str) -> Path:
        with whole(self._folder / file) as draft:
            self._watch.save_snapshot(draft)
        self.written[file] = about
        return self._folder / file

    def _report(self, snapshot: Path, name: ReportName, file: str, about: str, subject: str | None = None) -> None:
        with open_snapshot(snapshot) as opened:
            report = build_report(name, opened, Language.EN, subject)
        with whole(self._folder / file) as draft:
            draft.write_bytes(render(report, ReportFormat(draft.suffix[1:])))
        self.written[file] = about
