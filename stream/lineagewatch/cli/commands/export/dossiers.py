"""`export erasure`: the dossier of one request, or a folder with one for each of many."""

import re
from collections import Counter
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lineagewatch.cli.commands.erasure.choosing import Choice, Ids, RequestsOption, WaitingForOption, choose
from lineagewatch.cli.commands.export.output import (
    AsOfOption,
    LanguageOption,
    Output,
    ReportFormatOption,
    SourceOption,
    check_place,
    format_named,
)
from lineagewatch.cli.options import PolicyOption, UrlOption, terminal
from lineagewatch.common.errors import UserError
from lineagewatch.common.text import counted
from lineagewatch.reports.catalog import ReportName, build_report
from lineagewatch.reports.files import whole
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.reports.words import Language

if TYPE_CHECKING:
    from lineagewatch.cli.commands.export.source import SnapshotSource


def export_dossiers(
    ids: Ids = None,
    requests: RequestsOption = None,
    waiting_for: WaitingForOption = None,
    paths: SourceOption = None,
    url: UrlOption = None,
    policy: PolicyOption = None,
    as_of: AsOfOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A file, whose ending gives the format. For many, a new folder.")
    ] = None,
    form: ReportFormatOption = None,
    language: LanguageOption = Language.EN,
) -> None:
    """The dossier of an erasure request. Many go into a folder, one file each, as PDF unless --format is given."""
    from lineagewatch.cli.commands.export.source import SnapshotSource

    choice, source = choose(ids, requests, waiting_for), SnapshotSource(paths, url, policy, as_of)
    if not choice.single:
        _write_many(choice, source, _new_folder(out, paths), format_named(form or "pdf", out), language)
        return
    output = Output.chosen(out, form, paths)
    with source.snapshot(choice.ids) as snapshot:
        report = build_report(ReportName.DOSSIER, snapshot, language, choice.ids[0])
    output.write(report)


def _new_folder(out: Path | None, sources: list[Path] | None) -> Path:
    """Refuse a folder that holds anything: old dossiers among new ones would be handed over with them."""
    if out is None or out.suffix[1:].lower() in tuple(ReportFormat):
        raise UserError("each request gets a file of its own: give --out FOLDER, and --format if it is not pdf")
    check_place(out, sources)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists already: give --out a new or an empty folder")
    return out


def _write_many(choice: Choice, source: "SnapshotSource", folder: Path, form: ReportFormat, language: Language) -> None:
    from lineagewatch.reports.requests.waiting import waiting_in
    from lineagewatch.reports.snapshot.erasures import read_erasure

    with source.snapshot(choice.ids) as snapshot:
        ids = waiting_in(snapshot, choice.waiting_for) if choice.waiting_for else list(dict.fromkeys(choice.ids))
        for request_id in sorted(set(ids).difference(snapshot.values("SELECT id FROM erasures"))):
            read_erasure(snapshot, request_id)  # It says why there is none, before the long work.
        ending = f"-{snapshot.manifest.as_of:%Y-%m-%d}-{language}{form.suffix}"
        with whole(folder) as draft:
            draft.mkdir()
            for request_id, stem in _file_stems(ids).items():
                report = build_report(ReportName.DOSSIER, snapshot, language, request_id)
                (draft / f"erasure-{stem}{ending}").write_bytes(render(report, form))
    terminal(stderr=True).print(f"Wrote {counted(len(ids), 'dossier')} into {folder}", soft_wrap=True)


def _file_stems(ids: list[str]) -> dict[str, str]:
    """Name each file by its id. Ids that would get the same name on some file system also get a hash."""
    stems = {request_id: re.sub(r"[^A-Za-z0-9]+", "-", request_id)[:80].strip("-") for request_id in ids}
    uses = Counter(stem.lower() for stem in stems.values())
    return {
        request_id: stem if uses[stem.lower()] == 1 else f"{stem}-{sha256(request_id.encode()).hexdigest()[:8]}"
        for request_id, stem in stems.items()
    }
