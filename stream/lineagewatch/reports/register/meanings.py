"""When two spellings mean the same: `Art. 6 Abs. 1 lit. f DSGVO` and `legitimate-interest`, `12 months` and `1y`."""

import re
from collections.abc import Callable, Iterable

from lineagewatch.reports.register.model import folded
from lineagewatch.rules.purpose.stated import LEGAL_BASES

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
_PERIOD = re.compile(r"p?(\d+)(?:(y|years?|jahre?n?)|(mo|months?|monate?n?)|(w|weeks?|wochen?)|(d|days?|tage?n?))")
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
    if not (match := _PERIOD.fullmatch(folded(text))):
        return folded(text)
    number = int(match[1])
    years, months, weeks, _ = match.groups()[1:]
    return f"{number * (12 if years else 1)} months" if years or months else f"{number * (7 if weeks else 1)} days"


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
