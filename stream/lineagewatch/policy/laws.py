"""Laws as data: how long each allows for a request, and under which provisions one may be refused."""

import re
from typing import Annotated, Any, Literal

from dateutil.relativedelta import relativedelta
from pydantic import BaseModel, BeforeValidator, ConfigDict

Ground = Literal[
    "legal_obligation",
    "legal_claims",
    "expression",
    "public_health",
    "research",
    "still_needed",
    "rights_of_others",
    "unfounded",
    "identity",
    "other",
]
#: Why data is kept or a request is refused, in words.
GROUNDS: dict[str, str] = {
    "legal_obligation": "a legal obligation or a public task",
    "legal_claims": "legal claims",
    "expression": "freedom of expression and information",
    "public_health": "public health",
    "research": "archiving, research or statistics",
    "still_needed": "the data is still needed for its purpose",
    "rights_of_others": "the rights and freedoms of others",
    "unfounded": "the request is manifestly unfounded or excessive",
    "identity": "the person could not be identified",
    "other": "another ground",
}
#: A refusal on one of these ends both parts of a request. On any other, only the erasure or only the access.
AGAINST_BOTH = ("unfounded", "identity")

_PERIOD = re.compile(r"([1-9]\d{0,2}) ?(?:(?P<month>months?)|days?|d)")


def _period(value: object) -> str:
    if not (found := _PERIOD.fullmatch(str(value).strip().lower())):
        raise ValueError(f"{value!r} is no period such as `1 month` or `45 days`")
    return f"{found[1]} {'month' if found['month'] else 'day'}{'' if found[1] == '1' else 's'}"


Period = Annotated[str, BeforeValidator(_period)]


def span_of(period: str) -> relativedelta:
    number, unit = period.split()
    return relativedelta(months=int(number)) if unit.startswith("month") else relativedelta(days=int(number))


class Law(BaseModel):
    """One law's clock and grounds. Periods count in calendar days or months from the day of receipt."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)

    #: What reports call it. By default, its key.
    name: str
    #: The time allowed from the day of receipt, such as `1 month` or `45 days`. A new law needs it.
    period: Period
    #: What can be added once, within the period. By default, nothing.
    extension: Period | None
    #: What the clock does while proof of identity is awaited; by default it `runs`. `restarts` begins the period anew
    #: when the proof comes.
    identity: Literal["runs", "pauses", "restarts"]
    #: The provisions that reports cite for `deadline`, `erasure`, `access` and each ground of a refusal.
    cites: dict[Literal["deadline", "erasure", "access", Ground], str] = {}

    def cite(self, subject: str) -> str:
        """Return the provision with the law's name, such as `Art. 17(3)(b) GDPR`, or nothing if none is given."""
        return next((f"{provision} {self.name}" for key, provision in self.cites.items() if key == subject), "")


_GDPR = Law(
    name="GDPR",
    period="1 month",
    extension="2 months",
    identity="pauses",
    cites={
        "deadline": "Art. 12(3)",
        "erasure": "Art. 17",
        "access": "Art. 15",
        "expression": "Art. 17(3)(a)",
        "legal_obligation": "Art. 17(3)(b)",
        "public_health": "Art. 17(3)(c)",
        "research": "Art. 17(3)(d)",
        "legal_claims": "Art. 17(3)(e)",
        "still_needed": "Art. 17(1)",
        "rights_of_others": "Art. 15(4)",
        "unfounded": "Art. 12(5)(b)",
        "identity": "Art. 12(2)",
    },
)
BUILT_IN = {
    "gdpr": _GDPR,
    "uk_gdpr": _GDPR.model_copy(
        update={"name": "UK GDPR", "identity": "restarts", "cites": _GDPR.cites | {"deadline": "Art. 12A"}}
    ),
    "ccpa": Law(
        name="CCPA",
        period="45 days",
        extension="45 days",
        identity="runs",
        cites={
            "deadline": "§ 1798.130",
            "erasure": "§ 1798.105",
            "access": "§ 1798.110",
            "expression": "§ 1798.105(d)",
            "legal_obligation": "§ 1798.105(d)",
            "research": "§ 1798.105(d)",
            "still_needed": "§ 1798.105(d)",
            "unfounded": "§ 1798.145",
        },
    ),
}


def law_key(written: str) -> str:
    """Return the key of a law as people write it: `UK GDPR` and `uk-gdpr` are `uk_gdpr`."""
    return re.sub(r"[\W_]+", "_", written.casefold()).strip("_")


def over_built_in(entries: Any) -> object:
    """Complete the policy's laws: one that is built in keeps what its entry leaves out."""
    if not isinstance(entries, dict):
        return entries
    laws = {}
    for written, entry in entries.items():
        key = law_key(str(written))
        strictest: dict[str, Any] = {"name": written, "extension": None, "identity": "runs", "cites": {}}
        known = BUILT_IN[key].model_dump() if key in BUILT_IN else strictest
        if isinstance(entry, dict) and isinstance(entry.get("cites"), dict):
            entry = entry | {"cites": known["cites"] | entry["cites"]}
        laws[key] = known | entry if isinstance(entry, dict) else entry
    return laws
