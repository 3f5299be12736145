"""`lineagewatch policy`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from lineagewatch.cli.client import MonitorClient
from lineagewatch.cli.display import show_scope
from lineagewatch.cli.options import FromOption, PolicyOption, UrlOption, new_app, terminal
from lineagewatch.errors import UserError
from lineagewatch.queries.policy_draft import draft_policy
from lineagewatch.queries.policy_gaps import find_gaps
from lineagewatch.queries.policy_review import KnownNames, review
from lineagewatch.rules.offline import engine_over_files
from lineagewatch.rules.policy.load import load_policy, parse_policy, read_policy_text
from lineagewatch.rules.scope import Scope, scope_of

app = new_app("Draft a policy file, or check one.")


@app.command()
def init(
    paths: FromOption = None,
    url: UrlOption = None,
    policy: PolicyOption = None,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="A new file, in place of standard output.")
    ] = None,
) -> None:
    """Draft a policy from the lineage seen so far, most consequential entries first. It guesses no values.

    What is already asserted is left out: by the monitor's own policy or, with --from, by --policy.
    """
    if paths:
        with engine_over_files(paths, load_policy(policy)) as engine:
            draft, scope = draft_policy(find_gaps(engine)), scope_of(engine.store)
    else:
        answer = MonitorClient(url).get("/api/v1/policy/draft")
        draft, scope = answer["draft"], Scope.model_validate(answer["scope"])
    if out is None:
        sys.stdout.buffer.write(draft.encode())
        sys.stdout.flush()
    else:
        _write_new(out, draft)
        terminal(stderr=True).print(f"Wrote {out}.", soft_wrap=True)
    show_scope(terminal(stderr=True), scope)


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
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The policy file, as with --policy.")] = None,
    policy: PolicyOption = None,
    paths: FromOption = None,
    url: Annotated[
        str | None, typer.Option("--url", envvar="LINEAGEWATCH_URL", metavar="URL", help="A running monitor.")
    ] = None,
) -> None:
    """Name a policy's mistakes by line and, with --from or --url, its patterns that match nothing.

    Exits 0 if all is well, 1 if it loads but something looks wrong, and 2 if it does not load.
    """
    if (path := file or policy) is None:
        raise UserError("name the policy: lineagewatch policy check FILE")
    text = read_policy_text(path)
    loaded = parse_policy(text, str(path))
    known = None
    if paths:
        with engine_over_files(paths, loaded) as engine:
            known = KnownNames.of(engine.graph)
    elif url:
        known = KnownNames.model_validate(MonitorClient(url).get("/api/v1/policy/names"))
    remarks, console = review(text, loaded, known), terminal()
    for remark in remarks:
        console.print(f"{path}, line {remark.line}: {remark.problem}", style="yellow", soft_wrap=True)
    patterns = (
        f"Patterns were tried on {len(known.datasets):,} dataset names and {len(known.jobs):,} jobs."
        if known
        else "To find patterns that match nothing, add --from PATH or --url URL."
    )
    console.print(f"{path} loads. Remarks: {len(remarks):,}. {patterns}", soft_wrap=True)
    raise typer.Exit(1 if remarks else 0)
