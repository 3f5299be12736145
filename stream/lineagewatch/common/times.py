"""Time as whole microseconds since 1970 UTC, its spellings, and the clock that the service waits on."""

import re
import time
from datetime import UTC, date, datetime, timedelta
from threading import Event
from typing import Protocol
from zoneinfo import ZoneInfo

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

#: An earlier event comes from a clock that was never set.
PLAUSIBLE_SINCE = 946_684_800 * SECOND  # 2000-01-01

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SPELLING = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d)(:\d\d(?:[.,]\d+)?)? ?(Z|[+-]\d\d(?::?\d\d)?)?(?:\[!?([^\]]+)\])?",
    re.ASCII | re.IGNORECASE,
)
_AS_PROGRAMS_SPELL = re.compile(r"2\d\d\d-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d++|)(?:Z|[+-]\d\d:\d\d)", re.ASCII)
_TYPED = re.compile(r"(\d{4}|\d\d?)([-./]) ?(\d\d?)\2 ?(\d{1,4})(?:(?:,? +|T)(\d\d?:\d\d.*?)(?: Uhr)?)?", re.ASCII)
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": SECOND // 1000}
_DURATION_PART = r"(\d+(?:\.\d+)?) ?(ms|[wdhms]) ?"


def wall_clock() -> int:
    return time.time_ns() // 1000


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def format_time(micros: int) -> str:
    return to_datetime(micros).isoformat().replace("+00:00", "Z")


def local_time(moment: datetime | int, timezone: str) -> str:
    """Spell an instant for people, in the policy's zone: `2026-03-02 11:00:00 CET`. JSON takes `format_time`."""
    return f"{_in_zone(moment, timezone):%Y-%m-%d %H:%M:%S %Z}"


def local_day(moment: datetime | int, timezone: str) -> date:
    """Return the day on which an instant falls in the policy's zone."""
    return _in_zone(moment, timezone).date()


def _in_zone(moment: datetime | int, timezone: str) -> datetime:
    return (to_datetime(moment) if isinstance(moment, int) else moment).astimezone(ZoneInfo(timezone))


def parse_time(text: str, timezone: str = "UTC") -> int:
    """Read any RFC 3339 spelling; one without a zone is in `timezone`. Raises ValueError."""
    if _AS_PROGRAMS_SPELL.fullmatch(text):
        try:
            return from_datetime(datetime.fromisoformat(text))
        except ValueError:
            pass  # It is a leap second, or no time.
    problem = "is not a time such as 2026-03-02T10:00:00Z"
    if not (match := _SPELLING.fullmatch(text.strip())):
        raise ValueError(f"{text[:60]!r} {problem}")
    minute, seconds, offset, zone = match.groups("")
    if seconds.startswith(":60"):
        seconds = ":59.999999"
    try:
        moment = datetime.fromisoformat((minute + seconds + offset).upper())
        if not offset:
            moment = moment.replace(tzinfo=ZoneInfo(zone or timezone))
    except (ValueError, KeyError, OSError):
        raise ValueError(f"{text[:60]!r} {problem}") from None
    # Keeps every later sum (a deadline, an offset) inside what a datetime can hold.
    if not 1 < moment.year < 9990:
        raise ValueError(f"{text[:60]!r} is not a plausible time")
    return from_datetime(moment)


def parse_moment(text: str, timezone: str = "UTC") -> int:
    """Read a time as people type it: like `parse_time`, or with a day such as 29.12.2026, which is its first instant.

    Raises ValueError for what has two readings, such as 03/04/2026 and 26-12-05.
    """
    if not (typed := _TYPED.fullmatch(text.strip())):
        return parse_time(text, timezone)
    first, mark, second, third, time = typed.groups("00:00")
    if len(first) == 4:
        year, month, day = first, second, third
    elif len(third) != 4:
        raise ValueError(f"{text[:60]!r} needs a year of four digits, as in 2026-03-02 or 02.03.2026")
    elif mark == "." or int(first) > 12 or int(first) == int(second):  # Those who write dots put the day first.
        day, month, year = first, second, third
    elif int(second) > 12:
        month, day, year = first, second, third
    else:
        raise ValueError(f"{text[:60]!r} may begin with its day or its month: write it as 2026-03-02 or 02.03.2026")
    try:
        return parse_time(f"{year}-{month:0>2}-{day:0>2}T{'0' * (time[1] == ':')}{time}", timezone)
    except ValueError:
        raise ValueError(f"{text[:60]!r} is not a time such as 2026-03-02T10:00Z or 02.03.2026 10:00") from None


def parse_duration(text: str) -> int:
    """Read `15m`, `7d` or `1h30m`. Raises ValueError."""
    text = text.strip().lower()
    if text == "0":
        return 0
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError(f"{text!r} is not a duration such as 30s, 15m, 24h or 7d")
    total = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION_PART, text))
    if total > 36_600 * DAY:
        raise ValueError(f"{text!r} is longer than a hundred years")
    return round(total)


def format_duration(micros: int) -> str:
    """Spell a duration in the largest unit that divides it: `90m`, `36h`, `14d`."""
    unit = next((unit for unit in "dhm" if micros % _UNITS[unit] == 0), "s")
    return f"{micros / _UNITS[unit]:.10g}{unit}"


class Clock(Protocol):
    """Tells the time, and lets it pass. Tests supply one that they move by hand."""

    def now(self) -> int:
        """Return the time of day, in microseconds since 1970."""

    def monotonic(self) -> float:
        """Return seconds on a scale that never goes back, for measuring intervals."""

    def wait(self, event: Event, seconds: float) -> bool:
        """Wait until the event is set or the time is up, and return whether it is set."""


class SystemClock:
    """Reads the operating system's clocks."""

    def now(self) -> int:
        return wall_clock()

    def monotonic(self) -> float:
        return time.monotonic()

    def wait(self, event: Event, seconds: float) -> bool:
        return event.wait(seconds)


SYSTEM_CLOCK: Clock = SystemClock()
