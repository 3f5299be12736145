"""What the Markdown refers to exists: files, headings, layers and commands."""

import re
import tomllib
from urllib.parse import unquote, urlsplit

import typer
from markdown_it import MarkdownIt

from lineagewatch.cli.main import app
from tests.support.programs import ROOT

PAGES = [*ROOT.glob("*.md"), *(page for folder in ("docs", "ops", "topics") for page in (ROOT / folder).rglob("*.md"))]


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    headings = (found[place + 1].content for place, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links():
    """Yield each relative link's page, the path that it leads to, and its anchor."""
    for page in PAGES:
        for child in (child for token in tokens(page) for child in token.children or ()):
            if (address := child.attrs.get("href") or child.attrs.get("src")) and not (url := urlsplit(address)).scheme:
                yield page, (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


def test_each_link_resolves():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links()
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_each_picture_and_runbook_is_linked_from_the_manual():
    """For pages, `make docs` checks that the navigation has them."""
    linked = {target for page, target, _ in links() if page.is_relative_to(ROOT / "docs")}
    assert {file.resolve() for file in (*ROOT.glob("docs/**/*.png"), *ROOT.glob("ops/runbooks/*"))} - linked == set()


def test_each_page_that_the_code_names_exists():
    files = [ROOT / "compose.yaml", *ROOT.glob("stream/**/*.py"), *ROOT.glob("producers/lineagewatch_*/**/*.py")]
    named = {page for file in files for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())}
    assert "docs/reference/compatibility.md" in named
    assert [page for page in named if not (ROOT / page).exists()] == []


ARCHITECTURE = (ROOT / "docs/design/architecture.md").read_text()


def test_each_path_in_the_architecture_exists():
    roots = (ROOT, ROOT / "stream/lineagewatch", ROOT / "producers/lineagewatch_emit")
    paths = set(re.findall(r"`([\w/]+(?:/|\.py)|\w+/[\w/]+)`", ARCHITECTURE))
    assert {"engine.py", "stores/", "state/apply.py"} <= paths
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


def test_the_architecture_has_the_layers_of_the_import_contract():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = next(contract["layers"] for contract in contracts if contract["type"] == "layers")
    rows = re.findall(r"^\| (`.+?`) \|", ARCHITECTURE.partition("### Layers")[2].partition("\n## ")[0], re.MULTILINE)
    assert [re.findall(r"\w+", row) for row in rows] == [re.findall(r"\w+", layer) for layer in reversed(layers)]


def is_command(words):
    command = typer.main.get_command(app)
    for word in words:
        if command and hasattr(command, "get_command"):
            command = command.get_command(None, word)
    return command is not None


def test_each_command_exists():
    mention = re.compile(r"(?:^|^\$ |`)lineagewatch((?: [a-z][a-z0-9-]*){1,2})", re.MULTILINE)
    named = {words for page in PAGES for words in mention.findall(page.read_text())}
    assert " erasure show" in named
    assert [words for words in named if not is_command(words.split())] == []
