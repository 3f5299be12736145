"""MkDocs hooks that take the changelog and the runbooks into the site.

Links are written for the place where a file lies in the repository, so that they work on a forge. The site moves them.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"

#: The page that each file outside of docs/ becomes.
INCLUDED = {ROOT / "CHANGELOG.md": "reference/changelog.md"} | {
    book: f"reference/runbooks/{book.name}" for book in (ROOT / "ops/runbooks").glob("*.md")
}


def on_files(files: Files, config: MkDocsConfig) -> None:
    for source, page in INCLUDED.items():
        if pointer := files.get_file_from_path(page):
            files.remove(pointer)
        files.append(File.generated(config, page, abs_src_path=str(source)))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    folder = Path(str(page.file.abs_src_path)).parent

    def moved(link: re.Match[str]) -> str:
        target = (folder / link[0]).resolve()
        return os.path.relpath(DOCS / INCLUDED.get(target, target), (DOCS / page.file.src_uri).parent)

    return re.sub(r"(?<=\]\()[\w./-]+\.md(?=[#)])", moved, markdown)
