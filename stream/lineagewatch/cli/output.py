"""Where an export goes: to the terminal, into a file, or into a folder with a file for each request."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lineagewatch.cli.choosing import Choice
from lineagewatch.cli.options import terminal
from lineagewatch.cli.printing import remark
from lineagewatch.cli.sources import Source
from lineagewatch.common.errors import UserError
from lineagewatch.common.files import whole
from lineagewatch.common.text import counted
from lineagewatch.reports.model import Report
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.reports.words import Language

if TYPE_CHECKING:
    from lineagewatch.reports.snapshot.read import Snapshot

FORMATS = ", ".join(ReportFormat)

#: Makes the document of one request.
Document = Callable[["Snapshot", str], Report]
#: Makes the documents of some requests, each with the start of its file's name.
Documents = Callable[["Snapshot", list[str]], Iterable[tuple[str, Report]]]

LanguageOption = Annotated[Language, typer.Option("--lang", help="The language of the report's own words.")]


@dataclass(frozen=True)
class Output:
    """Where a report goes, in which format and language."""

    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Its ending gives the format.")] = None
    form: Annotated[str | None, typer.Option("--format", metavar="FORMAT", help=f"One of {FORMATS}.")] = None
    language: LanguageOption = Language.EN

    def write_report(
        self, source: Source, build: Callable[["Snapshot"], Report], erasures: Sequence[str] = (), facts: bool = False
    ) -> None:
        """Build a report from the source's snapshot, and write it. `erasures` and `facts` say what that must hold."""
        write = self.writer(source.paths)
        with source.snapshot(erasures, facts) as snapshot:
            report = build(snapshot)
        write(report)

    def writer(self, sources: list[Path] | None) -> Callable[[Report], None]:
        """Return the function that writes the report. What cannot work is refused here, before the long work."""
        out = None if self.out in (Path("-"), Path("/dev/stdout")) else self.out
        if out:
            check_file(out, sources)
        form = format_named(self.form, out)
        if not out and form in (ReportFormat.PDF, ReportFormat.XLSX) and sys.stdout.isatty():
            raise UserError(f"{form} is not for a terminal: give --out FILE")

        def write(report: Report) -> None:
            if out:
                with whole(out) as draft:
                    draft.write_bytes(render(report, form))
                remark(f"Wrote {out}")
            elif form is ReportFormat.TEXT and sys.stdout.isatty():
                from lineagewatch.reports.render.text import show

                show(report.for_medium("pages"), terminal())
            else:
                sys.stdout.buffer.write(render(report, form))

        return write


@dataclass(frozen=True)
class FolderOutput(Output):
    """The same for a command that can write a document for each of many requests."""

    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A file, whose ending gives the format. For many, a new folder.")
    ] = None

    def write_documents(self, source: Source, choice: Choice, one: Document, many: Documents) -> None:
        """Write the document of a single request as any report, and those of several into a folder."""
        if choice.single:
            self.write_report(source, lambda snapshot: one(snapshot, choice.ids[0]), choice.ids)
        else:
            self._fill_folder(source, choice, many)

    def _fill_folder(self, source: Source, choice: Choice, documents: Documents) -> None:
        """Write all from one snapshot. The folder appears whole or not at all."""
        folder, form = _new_folder(self.out, source.paths), format_named(self.form or "pdf", None)
        with source.snapshot(choice.ids) as snapshot, whole(folder) as draft:
            draft.mkdir()
            ending, count = f"-{snapshot.manifest.as_of:%Y-%m-%d}-{self.language}{form.suffix}", 0
            for stem, report in documents(snapshot, choice.among(snapshot)):
                (draft / f"{stem}{ending}").write_bytes(render(report, form))
                count += 1
        remark(f"Wrote {counted(count, 'file')} into {folder}")


def _new_folder(out: Path | None, sources: list[Path] | None) -> Path:
    """Refuse a folder that holds anything: old documents among new ones would be handed over with them."""
    if out is None or out.suffix[1:].lower() in tuple(ReportFormat):
        raise UserError("each request gets a file of its own: give --out FOLDER, and --format if it is not pdf")
    check_place(out, sources)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists already: give --out a new or an empty folder")
    return out


def check_place(out: Path, sources: list[Path] | None) -> None:
    if not out.resolve().parent.is_dir():
        raise UserError(f"cannot write {out}: the folder {out.parent} does not exist")
    if any(out.resolve() == source.resolve() for source in sources or ()):
        raise UserError(f"{out} is what the export is made from: give --out another name")


def check_file(out: Path, sources: list[Path] | None) -> None:
    check_place(out, sources)
    if out.is_dir():
        raise UserError(f"cannot write {out}: it is a folder")


def format_named(name: str | None, out: Path | None) -> ReportFormat:
    """Return the format that --format names, or else the ending of --out."""
    try:
        return ReportFormat((name or (out.suffix[1:] if out else "text")).lower())
    except ValueError:
        problem = f"{name!r} is no format" if name else f"the ending of {out} names no format"
        raise UserError(f"{problem}: give --format with one of {FORMATS}") from None
