"""`lineagewatch export`. DuckDB and the renderers are imported only by the command that runs."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lineagewatch.cli.commands.export.dossiers import export_dossiers
from lineagewatch.cli.commands.export.output import (
    AsOfOption,
    LanguageOption,
    OutOption,
    Output,
    ReportFormatOption,
    SourceOption,
    check_place,
)
from lineagewatch.cli.options import Format, FormatOption, PolicyOption, UrlOption, new_app, terminal
from lineagewatch.common.errors import UserError
from lineagewatch.reports.catalog import ReportName, build_report
from lineagewatch.reports.files import whole
from lineagewatch.reports.words import Language, Words

app = new_app("Snapshots, and the records that an auditor asks for.")


class SnapshotFormat(StrEnum):
    DUCKDB = "duckdb"
    PARQUET = "parquet"


@app.command()
def snapshot(
    out: Annotated[Path, typer.Option("--out", metavar="PATH", help="FILE.duckdb, or a folder for Parquet.")],
    paths: SourceOption = None,
    url: UrlOption = None,
    policy: PolicyOption = None,
    as_of: AsOfOption = None,
    form: Annotated[SnapshotFormat | None, typer.Option("--format", help="By default, as --out ends.")] = None,
) -> None:
    """Write one moment of the state as tables, with a manifest."""
    from lineagewatch.cli.commands.export.source import SnapshotSource
    from lineagewatch.reports.snapshot.write import check_replaceable, copy_snapshot

    parquet = form is SnapshotFormat.PARQUET if form else out.suffix == ".parquet"
    check_place(out, paths)
    check_replaceable(out, parquet)
    with SnapshotSource(paths, url, policy, as_of).snapshot() as opened, whole(out) as draft:
        copy_snapshot(opened.path, draft, parquet)
    manifest = opened.manifest
    terminal(stderr=True).print(
        f"Wrote {out}: {manifest.events_accepted:,} events, {manifest.events_rejected:,} rejected, "
        f"content hash {manifest.content_hash}",
        soft_wrap=True,
    )


@app.command()
def verify(
    path: Annotated[Path, typer.Argument(metavar="SNAPSHOT")],
    expect: Annotated[
        str | None, typer.Option(metavar="HASH", help="A content or trail hash that was noted elsewhere.")
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Check a snapshot against its manifest. Exits 1 if it was changed."""
    from lineagewatch.reports.snapshot.read import open_snapshot

    if expect is not None and len(expect := expect.strip().lower()) < 16:
        raise UserError("--expect needs at least the first 16 digits of a hash")
    with open_snapshot(path) as opened:
        manifest, faults = opened.manifest, opened.faults()
    if expect and not any(digest.startswith(expect) for digest in (manifest.content_hash, manifest.trail_hash)):
        faults.append("neither of its hashes is the one that was expected")
    fields, console = manifest.model_dump(mode="json"), terminal()
    if output is Format.JSON:
        print(json.dumps({"intact": not faults, "faults": faults, "manifest": fields}, indent=2))
    else:
        for name, value in fields.items():
            console.print(f"{name:20}{'-' if value is None else value}", soft_wrap=True)
        verdict = f"FAILED: {'; '.join(faults)}" if faults else "Intact: the snapshot matches its manifest."
        console.print(verdict, style="bold red" if faults else "green", soft_wrap=True)
    raise typer.Exit(1 if faults else 0)


def _add_report(name: ReportName, about: str) -> None:
    @app.command(name.value, help=about)
    def command(
        paths: SourceOption = None,
        url: UrlOption = None,
        policy: PolicyOption = None,
        as_of: AsOfOption = None,
        out: OutOption = None,
        form: ReportFormatOption = None,
        language: LanguageOption = Language.EN,
    ) -> None:
        _export(name, None, paths, url, policy, as_of, Output.chosen(out, form, paths), language)


def _add_report_on(name: ReportName, metavar: str, about: str) -> None:
    @app.command(name.value, help=about)
    def command(
        subject: Annotated[str, typer.Argument(metavar=metavar)],
        paths: SourceOption = None,
        url: UrlOption = None,
        policy: PolicyOption = None,
        as_of: AsOfOption = None,
        out: OutOption = None,
        form: ReportFormatOption = None,
        language: LanguageOption = Language.EN,
    ) -> None:
        _export(name, subject, paths, url, policy, as_of, Output.chosen(out, form, paths), language)


def _export(
    name: ReportName,
    subject: str | None,
    paths: list[Path] | None,
    url: str | None,
    policy: Path | None,
    as_of: str | None,
    output: Output,
    language: Language,
) -> None:
    from lineagewatch.cli.commands.export.source import SnapshotSource

    with SnapshotSource(paths, url, policy, as_of).snapshot() as opened:
        report = build_report(name, opened, language, subject)
    output.write(report)


_add_report(ReportName.ART30, "The record of processing activities (Art. 30 GDPR).")
app.command(ReportName.DOSSIER.value)(export_dossiers)
_add_report(ReportName.REQUESTS, "The register of erasure requests: received, due, completed, in time or not.")
_add_report(ReportName.DEPLOYER, "The AI Act deployer's view: models, their purposes and their inputs.")
_add_report(ReportName.QUALITY, "Quality assertions, their failures, and the datasets never checked.")
_add_report_on(ReportName.PROVENANCE, "DATASET", "The chain back through runs to commits and source releases.")
_add_report(ReportName.REPRODUCIBILITY, "The jobs where the same inputs and code gave different outputs.")
_add_report(ReportName.DRIFT, "Where the files that the policy imports and the events disagree.")


@app.command()
def diff(
    old: Annotated[str, typer.Argument(help="A snapshot, events, a monitor's URL, a JSON record or a register.")],
    new: Annotated[str | None, typer.Argument(help="The same. By default, --from or --url.")] = None,
    paths: SourceOption = None,
    url: UrlOption = None,
    policy: PolicyOption = None,
    as_of: AsOfOption = None,
    out: OutOption = None,
    form: ReportFormatOption = None,
    language: LanguageOption = Language.EN,
) -> None:
    """What changed between two records, or where a register contradicts one. Exits 1 on differences."""
    from lineagewatch.cli.commands.export.sides import read_sides
    from lineagewatch.cli.commands.export.source import SnapshotSource
    from lineagewatch.reports.diff.report import build

    output = Output.chosen(out, form, [*(paths or ()), Path(old), Path(new or old)])
    say = Words(language)
    report, differences = build(*read_sides(old, new, SnapshotSource(paths, url, policy, as_of), say), say)
    output.write(report)
    raise typer.Exit(1 if differences else 0)
