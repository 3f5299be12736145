"""Makes any text safe to store and to show."""

import re

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Spell out control characters and lone surrogates, which would break keys, terminals and files."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(number: int, noun: str) -> str:
    """Return `1 dataset` or `1,200 datasets`."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def one_line(text: str) -> str:
    """Return the text without line breaks and control characters, which no format should have to mind."""
    return text if text.isprintable() else printable(" ".join(text.split()))
