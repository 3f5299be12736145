"""`lineagewatch policy`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from lineagewatch.cli.asking import asking
from lineagewatch.cli.commands.simulate import simulate
from lineagewatch.cli.options import FromOption, PolicyOption, UrlOption, new_app, terminal
from lineagewatch.cli.printing import remark, warn_of_holes
from lineagewatch.common.errors import UserError
from lineagewatch.policy.load import parse_policy, read_policy_text
from lineagewatch.queries.policy.draft import DraftQuestion
from lineagewatch.queries.policy.look_alikes import LookAlike
from lineagewatch.queries.policy.review import NamesQuestion, review, suggested_aliases

app = new_app("Draft a policy file, check one, or try one out.")
app.command()(simulate)

_PAIRS_SHOWN = 20


@app.command()
def init(
    paths: FromOption = None,
    url: UrlOption = None,
    policy: PolicyOption = None,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="A new file, in place of standard output.")
    ] = None,
) -> None:
    """Draft a policy from the lineage seen so far, the globs that cover most first. It asserts nothing.

    What is already asserted is left out: by the monitor's own policy or, with --from, by --policy.
    """
    with asking(url, paths, policy, None) as ask:
        answer = ask(DraftQuestion())
    if out is None:
        sys.stdout.buffer.write(answer.draft.encode())
    else:
        _write_new(out, answer.draft)
        remark(f"Wrote {out}.")
    warn_of_holes(answer.basis)


def _write_new(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UserError(f"{path} exists; draft into another file, and copy the entries over") from None
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


@app.command()
def check(
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="The policy file, as with --policy.")] = None,
    policy: PolicyOption = None,
    paths: FromOption = None,
    url: Annotated[
        str | None, typer.Option("--url", envvar="LINEAGEWATCH_URL", metavar="URL", help="A running monitor.")
    ] = None,
) -> None:
    """Name a policy's mistakes by line and, with --from or --url, its patterns, aliases and imports that match nothing.

    It also suggests aliases for names that look alike, which changes no exit code.

    Exits 0 if all is well, 1 if it loads but something looks wrong, and 2 if it does not load.
    """
    if (path := file or policy) is None:
        raise UserError("name the policy: lineagewatch policy check FILE")
    text = read_policy_text(path)
    loaded = parse_policy(text, str(path))
    known = None
    if paths or url:
        with asking(url, paths, None, None) as ask:
            known = ask(NamesQuestion())
        warn_of_holes(known.basis)
    remarks, console = review(text, loaded, known, path.parent), terminal()
    for doubt in remarks:
        console.print(f"{path}, line {doubt.line}: {doubt.problem}", style="yellow", soft_wrap=True)
    if known:
        _suggest(console, suggested_aliases(loaded, known))
    patterns = (
        f"Patterns were tried on {len(known.datasets):,} dataset names and {len(known.jobs):,} jobs."
        if known
        else "To find patterns that match nothing, add --from PATH or --url URL."
    )
    console.print(f"{path} loads. Remarks: {len(remarks):,}. {patterns}", soft_wrap=True)
    raise typer.Exit(1 if remarks else 0)


def _suggest(console: Console, pairs: list[LookAlike]) -> None:
    if not pairs:
        return
    lines = ["These look alike. Join a pair only if it is one store: else an erasure in one would clear the other."]
    lines.append("aliases:")
    for pair in pairs[:_PAIRS_SHOWN]:
        source, target = (json.dumps(name, ensure_ascii=False) for name in (pair.source, pair.target))
        lines.append(f"  {source}: {target}  # {pair.why}")
    if more := len(pairs[_PAIRS_SHOWN:]):
        lines.append(f"  # and {more:,} more")
    console.print("\n".join(lines), soft_wrap=True)
