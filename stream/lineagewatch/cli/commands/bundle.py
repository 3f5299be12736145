"""`lineagewatch bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from lineagewatch.cli.options import Format, FormatOption, new_app, terminal
from lineagewatch.reports.bundle.verify import in_words, verify_bundle
from lineagewatch.reports.words import Language, Words

app = new_app("Check what `export bundle` wrote.")


@app.command()
def verify(
    path: Annotated[Path, typer.Argument(metavar="FILE.zip", help="The bundle.")],
    trust: Annotated[
        list[Path] | None,
        typer.Option(metavar="CERTIFICATE", help="The signer's, or its issuer's. It must then be signed. Repeatable."),
    ] = None,
    trust_time: Annotated[
        list[Path] | None,
        typer.Option(metavar="CERTIFICATE", help="The time stamp server's root. It must then be stamped. Repeatable."),
    ] = None,
    output: FormatOption = Format.TEXT,
    language: Annotated[Language, typer.Option("--lang", help="The language of the answer.")] = Language.EN,
) -> None:
    """Check a bundle's files, signature and time stamp, offline. Exits 1 if any of them fails."""
    say = Words(language)
    result = verify_bundle(path, say, trust or (), trust_time or ())
    if output is Format.JSON:
        print(result.model_dump_json(indent=2))
    else:
        style = "green" if result.signer_trusted else "yellow" if result.intact else "bold red"
        verdict, *details = in_words(result, say)
        terminal().print(verdict, style=style, soft_wrap=True)
        terminal().print("\n".join(details), soft_wrap=True)
    raise typer.Exit(0 if result.intact else 1)
