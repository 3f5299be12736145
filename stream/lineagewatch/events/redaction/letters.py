"""Reduces a text to its letters and digits, which is what its spellings have in common.

`Ada@Example.org`, `ADA_EXAMPLE_ORG` and `ada%40example.org` all come to `adaexampleorg`. A slash is kept, since
it says which folder holds which.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

_NO_LETTER = re.compile(r"[^\w/]|_")
_PERCENT = "%(?:25)*"  # An address may have been encoded more than once.
_NEXT_BYTE = f"{_PERCENT}[89ab][0-9a-f]"
_UTF_8 = f"[0-7][0-9a-f] | [cd][0-9a-f]{_NEXT_BYTE} | e[0-9a-f]{_NEXT_BYTE * 2} | f[0-4]{_NEXT_BYTE * 3}"
_JSON = r"ud[89ab][0-9a-f]{2}\\{1,8}ud[c-f][0-9a-f]{2} | u[0-9a-f]{4} | x[0-9a-f]{2} | [nrt]"
_ESCAPE_OR_CHARACTER = re.compile(
    rf"(?P<percent> {_PERCENT}(?:{_UTF_8}) ) | (?P<backslash> \\{{1,8}}(?:{_JSON}) ) | .",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


class Letter(NamedTuple):
    """One letter, digit or slash, and where it is written."""

    character: str
    start: int
    end: int


def letters_of(text: str) -> str:
    """Return the letters, digits and slashes, in lower case and without accents."""
    return _NO_LETTER.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))


def has_escapes(text: str) -> bool:
    return "%" in text or "\\" in text


def placed_letters(text: str, unescape: bool) -> Iterator[Letter]:
    """Yield what `letters_of` returns, with each one's place. With `unescape`, URLs' and JSON's escapes are read."""
    if not unescape:
        for index, written in enumerate(text):
            yield from (Letter(character, index, index + 1) for character in letters_of(written))
        return
    for match in _ESCAPE_OR_CHARACTER.finditer(text):
        yield from (Letter(character, *match.span()) for character in letters_of(_meaning(match)))


def _meaning(match: re.Match[str]) -> str:
    if match["percent"]:
        meant = unquote(re.sub(_PERCENT + "(?=[0-9A-Fa-f]{2})", "%", match[0]))
        return meant.replace("/", "")  # An escaped slash is no folder's.
    if match["backslash"]:
        units = "".join(digits.zfill(4) for digits in re.findall("[0-9a-fA-F]+", match[0]))
        return bytes.fromhex(units).decode("utf-16-be", "ignore")
    return match[0]
