"""Reads the value of a `retention` tag."""

import re
from collections.abc import Iterable
from functools import lru_cache

from dateutil.relativedelta import relativedelta

from lineagewatch.common.times import from_datetime, to_datetime

_UNITS = {
    "years": r"y|yrs?|years?",
    "months": r"mo|months?",
    "weeks": r"w|weeks?",
    "days": r"d|days?",
    "hours": r"h|hours?",
    "minutes": r"min|minutes?",
    "seconds": r"s|seconds?",
}
_IN_WORDS = re.compile("".join(rf"(?:(\d{{1,6}}) ?(?:{spellings}) ?)?" for spellings in _UNITS.values()), re.ASCII)
_ISO_8601 = re.compile(r"p(?:#y)?(?:#m)?(?:#w)?(?:#d)?(?:t(?:#h)?(?:#m)?(?:#s)?)?".replace("#", r"(\d{1,6})"), re.ASCII)
_MOST_YEARS = 1000
HOW_TO_WRITE = "a period such as 30d, 6 months, 7y or P1Y6M"


def parts_of(text: str) -> dict[str, int]:
    """Return a period's numbers as they are written, by unit, such as `years`. Return none if it is no period."""
    text = text.strip().lower()
    if not (match := _ISO_8601.fullmatch(text) or _IN_WORDS.fullmatch(text)):
        return {}
    return {unit: int(number) for unit, number in zip(_UNITS, match.groups(), strict=True) if number}


@lru_cache(maxsize=1024)
def parse_period(text: str) -> relativedelta | None:
    """Read `30d`, `6 months` or `P7Y`. Return None for anything else, such as `6m`, which may be months or minutes."""
    if not (parts := parts_of(text)):
        return None
    years, months, weeks, days, hours, minutes, seconds = (parts.get(unit, 0) for unit in _UNITS)
    period = relativedelta(
        years=years, months=months, weeks=weeks, days=days, hours=hours, minutes=minutes, seconds=seconds
    )
    return period if period.years + period.days / 365 <= _MOST_YEARS else None


def periods_in(texts: Iterable[str]) -> dict[str, relativedelta]:
    """Return those of the texts that are periods, each with its length."""
    return {text: period for text in texts if (period := parse_period(text)) is not None}


def end_of(period: relativedelta, start: int) -> int:
    return from_datetime(to_datetime(start) + period)
