"""A report as PDF, set by Typst. The text reaches it as JSON, so none of it is read as markup."""

import json
import re
from importlib.resources import as_file, files

import typst

from lineagewatch.reports.model import Report
from lineagewatch.reports.render.pages import page_data

_PROBE = b"#for character in sys.inputs.text.codepoints() { par(character) }"
_LAST_LATIN_LETTER = "\u017f"


def render(report: Report) -> bytes:
    fonts = typst.Fonts()
    data = json.dumps(page_data(report), ensure_ascii=False)
    data = data.translate({ord(character): f"[U+{ord(character):04X}]" for character in _without_glyph(data, fonts)})
    with as_file(files(__package__).joinpath("report.typ")) as template:
        return typst.compile(template, font_paths=fonts, sys_inputs={"report": data})


def _without_glyph(text: str, fonts: typst.Fonts) -> list[str]:
    """Return the characters that no font on this machine has. Typst names them only under PDF/A."""
    unusual = sorted(character for character in set(text) if character > _LAST_LATIN_LETTER)
    try:
        typst.compile(_PROBE, font_paths=fonts, sys_inputs={"text": "".join(unusual)}, pdf_standards="a-2b")
    except typst.TypstError as error:
        named = "".join(re.findall(r"the text (.+?) could not be displayed", error.diagnostic))
        return [character for character in unusual if character in named or f"\\u{{{ord(character):x}}}" in named]
    return []
