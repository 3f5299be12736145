"""`lineagewatch export`. DuckDB and the renderers are imported only by the command that runs."""

import json
import sys
from collections.abc import Iterator
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lineagewatch.cli.choosing import ANY_STATUS, BOTH_KINDS, Choice, Ids, RequestsOption, WaitingForOption, choose
from lineagewatch.cli.kafka_options import ConfigOption
from lineagewatch.cli.options import Format, FormatOption, grouped, new_app, terminal
from lineagewatch.cli.output import FORMATS, FolderOutput, LanguageOption, Output, check_file, check_place, format_named
from lineagewatch.cli.printing import remark
from lineagewatch.cli.sources import Source
from lineagewatch.common.errors import UserError
from lineagewatch.common.files import file_stems, whole
from lineagewatch.common.text import counted
from lineagewatch.events.facts import RequestKind
from lineagewatch.policy.load import read_template
from lineagewatch.reports import ReportName, build_report
from lineagewatch.reports.model import Report
from lineagewatch.reports.words import Language, Words

if TYPE_CHECKING:
    from lineagewatch.policy.model import LetterTemplate
    from lineagewatch.reports.snapshot.read import Snapshot

app = new_app("Snapshots, and the records that an auditor asks for.")


class SnapshotFormat(StrEnum):
    DUCKDB = "duckdb"
    PARQUET = "parquet"


@app.command()
@grouped
def snapshot(
    out: Annotated[Path, typer.Option("--out", metavar="PATH", help="FILE.duckdb, or a folder for Parquet.")],
    source: Source,
    form: Annotated[SnapshotFormat | None, typer.Option("--format", help="By default, as --out ends.")] = None,
    tables_only: Annotated[
        bool, typer.Option("--tables-only", help="Leave out the facts, which only queries and --as-of need.")
    ] = False,
) -> None:
    """Write one moment of the state as tables, with a manifest."""
    from lineagewatch.reports.snapshot.write import check_replaceable, copy_snapshot

    parquet = form is SnapshotFormat.PARQUET if form else out.suffix == ".parquet"
    check_place(out, source.paths)
    check_replaceable(out, parquet)
    with source.snapshot(facts=not tables_only) as opened, whole(out) as draft:
        copy_snapshot(opened.path, draft, parquet, facts=not tables_only)
    manifest = opened.manifest
    counts = f"{manifest.events_accepted:,} events, {manifest.events_rejected:,} rejected"
    remark(f"Wrote {out}: {counts}, content hash {manifest.content_hash}")


@app.command()
def verify(
    path: Annotated[Path, typer.Argument(metavar="SNAPSHOT", help="The file or folder.")],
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
    @grouped
    def command(source: Source, output: Output) -> None:
        output.write_report(source, lambda snapshot: build_report(name, snapshot, output.language))


_add_report(ReportName.ART30, "The record of processing activities (Art. 30 GDPR).")
_add_report(ReportName.REQUESTS, "The register of erasure requests: received, due, completed, in time or not.")
_add_report(ReportName.DEPLOYER, "The AI Act deployer's view: models, their purposes and their inputs.")
_add_report(ReportName.QUALITY, "Quality assertions, their failures, and the datasets never checked.")
_add_report(ReportName.REPRODUCIBILITY, "The jobs where the same inputs and code gave different outputs.")
_add_report(ReportName.DRIFT, "Where the files that the policy imports and the events disagree.")


@app.command()
@grouped
def provenance(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="As namespace/name.")],
    source: Source,
    output: Output,
) -> None:
    """The chain back through runs to commits and source releases."""
    output.write_report(
        source, lambda snapshot: build_report(ReportName.PROVENANCE, snapshot, output.language, dataset)
    )


TemplateOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Blocks that replace ours. By default, the policy's `letters`.")
]


def _show_template(language: Language | None) -> None:
    if language:
        from lineagewatch.policy.letters import built_in

        sys.stdout.buffer.write(built_in(language).encode())
        raise typer.Exit


@app.command()
@grouped
def reply(
    source: Source,
    output: FolderOutput,
    ids: Ids = None,
    requests: RequestsOption = None,
    template: TemplateOption = None,
    show_template: Annotated[
        Language | None, typer.Option(callback=_show_template, is_eager=True, help="Print our template, to start from.")
    ] = None,
) -> None:
    """The letter to the person, for how their request stands now. Many go into a folder, as PDF by default."""
    from lineagewatch.reports import letters

    choice, own = _letters_for(ids, requests, BOTH_KINDS, template)
    output.write_documents(
        source,
        choice,
        one=lambda snapshot, request_id: letters.reply(snapshot, output.language, request_id, own),
        many=partial(letters.replies, language=output.language, own=own, tell=remark),
    )


@app.command()
@grouped
def notice(
    source: Source,
    output: FolderOutput,
    ids: Ids = None,
    requests: RequestsOption = None,
    recipient: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only to this one. Needed if a single request has several.")
    ] = None,
    template: TemplateOption = None,
) -> None:
    """The letter that tells a recipient of an erasure (Art. 19 GDPR). For many requests, all that are still to send."""
    from lineagewatch.reports import letters

    choice, own = _letters_for(ids, requests, ("erasure",), template)
    output.write_documents(
        source,
        choice,
        one=lambda snapshot, request_id: letters.notice(snapshot, output.language, request_id, recipient, own),
        many=partial(letters.notices, language=output.language, recipient=recipient, own=own, tell=remark),
    )


def _letters_for(
    ids: list[str] | None, file: Path | None, kinds: tuple[RequestKind, ...], template: Path | None
) -> tuple[Choice, "LetterTemplate | None"]:
    """Return the requests to write to, and the team's own template if one is given."""
    if bool(ids) == bool(file):
        raise UserError("name the requests in one way: by their ids, or with --requests FILE")
    return choose(ids, file, None, ANY_STATUS, kinds), read_template(Path(), str(template)) if template else None


@app.command()
@grouped
def breach(
    datasets: Annotated[list[str], typer.Argument(metavar="DATASET...", help="Those that the breach concerns.")],
    between: Annotated[
        tuple[str, str], typer.Option(metavar="FROM TO", help="Times in the policy's zone, or the first and last day.")
    ],
    source: Source,
    output: Output,
) -> None:
    """What some datasets held in a past period, where that went, and whose erasure was unfinished (Art. 33 GDPR)."""
    from lineagewatch.reports.breach.report import build

    output.write_report(source, lambda snapshot: build(snapshot, output.language, datasets, between), facts=True)


@app.command()
@grouped
def erasure(
    source: Source,
    output: FolderOutput,
    ids: Ids = None,
    requests: RequestsOption = None,
    waiting_for: WaitingForOption = None,
) -> None:
    """The dossier of a request. Many go into a folder, one file each, as PDF unless --format is given."""

    def dossier(snapshot: "Snapshot", request_id: str) -> Report:
        return build_report(ReportName.DOSSIER, snapshot, output.language, request_id)

    def dossiers(snapshot: "Snapshot", ids: list[str]) -> Iterator[tuple[str, Report]]:
        return ((f"erasure-{stem}", dossier(snapshot, request_id)) for request_id, stem in file_stems(ids).items())

    output.write_documents(source, choose(ids, requests, waiting_for, ANY_STATUS, BOTH_KINDS), dossier, dossiers)


@app.command()
@grouped
def bundle(
    out: Annotated[Path, typer.Option("--out", metavar="FILE.zip", help="The bundle to write.")],
    source: Source,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Only these requests' dossiers.")] = None,
    form: Annotated[str, typer.Option("--format", metavar="FORMAT", help=f"Beside JSON, one of {FORMATS}.")] = "pdf",
    language: LanguageOption = Language.EN,
    signing_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Sign with it: PEM or PKCS#12.")] = None,
    signing_certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The key's certificate and its issuers', in PEM.")
    ] = None,
    timestamp_url: Annotated[str | None, typer.Option(metavar="URL", help="A time stamp server (RFC 3161).")] = None,
    config: ConfigOption = None,
) -> None:
    """The record, the register and the dossiers of one moment in a ZIP, with their hashes and a signature."""
    from lineagewatch.reports.bundle import SigningSettings
    from lineagewatch.reports.bundle.write import BundleWriter
    from lineagewatch.service.settings import load_settings

    check_file(out, source.paths)
    flags = {"signing_key": signing_key, "signing_certificate": signing_certificate, "timestamp_url": timestamp_url}
    writer = BundleWriter(load_settings(SigningSettings, config, **flags), format_named(form, None), language)
    with source.snapshot() as opened, whole(out) as draft:
        manifest = writer.write(opened, draft, ids or None)
    signed = "signed and time-stamped" if manifest.time_stamped else "signed" if manifest.signed else "not signed"
    remark(f"Wrote {out}: the record, the register and {counted(len(manifest.dossiers), 'dossier')}, {signed}")


@app.command()
@grouped
def diff(
    old: Annotated[str, typer.Argument(help="A snapshot, events, a monitor's URL, a JSON record or a register.")],
    source: Source,
    output: Output,
    new: Annotated[str | None, typer.Argument(help="The same. By default, --from or --url.")] = None,
) -> None:
    """What changed between two records, or where a register contradicts one. Exits 1 on differences."""
    from lineagewatch.cli.sides import read_sides
    from lineagewatch.reports.diff import build

    write, say = output.writer([*(source.paths or ()), Path(old), Path(new or old)]), Words(output.language)
    report, differences = build(*read_sides(old, new, source, say), say)
    write(report)
    raise typer.Exit(1 if differences else 0)
