"""When two spellings mean the same: `Art. 6 Abs. 1 lit. f DSGVO` and `legitimate-interest`, `12 months` and `1y`."""

import re
from collections.abc import Callable, Iterable

from lineagewatch.reports.art30 import KEYRING_MEASURE
from lineagewatch.reports.register import folded
from lineagewatch.reports.words import Language, Words
from lineagewatch_emit import LEGAL_BASES

_ARTICLE_6 = re.compile(
    r"\b(?:art\w*\.?\s*)?6\W*(?:abs\w*\W*)?(?:1|i\b)\W*(?:(?:s|satz|uabs)\W*1\W*)?(?:lit\w*|buchst\w*|point)?\W*([a-f])\b",
    re.IGNORECASE,
)
_BASIS_WORDS = (
    "consent|einwilligung",
    "contract|vertrag",
    "legalobligation|(rechtlich|gesetzlich)e[nr]?(ver)?pflicht",
    "vitalinterest|lebenswichtig",
    "publictask|publicinterest|oeffentliche[nrs]?(interesse|aufgabe)",
    "legitimateinterest|berechtigte[nrs]?interesse",
)
# Each unit's spellings, with its months and seconds.
_UNITS = (
    ("y|years?|jahre?n?", 12, 0),
    ("mo|months?|monate?n?", 1, 0),
    ("w|weeks?|wochen?", 0, 7 * 86400),
    ("d|days?|tage?n?", 0, 86400),
    ("h|hours?|stunden?", 0, 3600),
    ("min|minutes?|minuten", 0, 60),
    ("s|seconds?|sekunden?", 0, 1),
)
# What an exported record adds to a basis that is none.
_OUR_REMARK = re.compile(r" \((no basis|keine Grundlage) .*")
_NONE = {"none", "keine", "kein", "no", "nein"}


def _basis(text: str) -> str:
    """Return the legal basis that the text names. A text that names two, or none, is only folded."""
    named = {"abcdef".index(letter.lower()) for letter in _ARTICLE_6.findall(text)}
    named.update(index for index, words in enumerate(_BASIS_WORDS) if re.search(words, folded(text)))
    negated = re.search(r"\b(no|not|without|ohne|keine?)\b", text, re.IGNORECASE)
    return LEGAL_BASES[named.pop()] if len(named) == 1 and not negated else folded(_OUR_REMARK.sub("", text))


def _period(text: str) -> str:
    if re.search(r"\d[.,]\d", text):
        return text.casefold()
    period = folded(text)
    if re.fullmatch(r"p(\d+[ymwd])+", period):
        period = period.replace("m", "mo")
    if not re.fullmatch(r"p?(\d+[a-z]+)+", period):
        return folded(text)
    months = seconds = 0
    for number, unit in re.findall(r"(\d+)([a-z]+)", period):
        if not (size := next((size for spellings, *size in _UNITS if re.fullmatch(spellings, unit)), None)):
            return folded(text)
        unit_months, unit_seconds = size
        months, seconds = months + int(number) * unit_months, seconds + int(number) * unit_seconds
    return f"{months} months {seconds} seconds"


def _words(text: str) -> str:
    return "none" if folded(text) in _NONE else folded(text) or text


def _singular(text: str) -> str:
    return _words(text).removesuffix("s")


def meaning_of(field: str) -> Callable[[str], str]:
    """Return a function that gives the same result for all spellings of one value of the field."""
    special: dict[str, Callable[[str], str]] = {
        "legal_basis": _basis,
        "retention": _period,
        "subjects": _singular,
        "security_measures": lambda text: _words(Words(Language.DE)(text) if text == KEYRING_MEASURE else text),
        "model_versions": str.casefold,
        "transfers": lambda text: _words(text.partition(" · ")[0]),
    }
    return special.get(field, _words)


def listed(texts: Iterable[str], known: Iterable[str], meaning: Callable[[str], str]) -> list[str]:
    """Split cells that may each hold several values. A separator within a `known` value separates nothing."""
    meanings, values = set(map(meaning, known)), []
    for text in texts:
        pieces = re.split(r"([;,|])", text)
        while pieces:
            ends = range(min(len(pieces), 41) // 2 * 2 + 1, 0, -2)
            end = next((end for end in ends if meaning("".join(pieces[:end]).strip()) in meanings), 1)
            values.append("".join(pieces[:end]).strip())
            pieces = pieces[end + 1 :]
    return [value for value in values if value]
