"""Says whom to erase again after a backup has been restored, from the register of requests and the keyring."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from msgspec import Struct

from lineagewatch_emit.monitor import Scope
from lineagewatch_emit.searching.keyring import Entry
from lineagewatch_emit.searching.report import section
from lineagewatch_emit.values import counted


class _Completion(Struct):
    at: datetime


class _Request(Struct):
    id: str
    status: str
    kind: str
    erased: list[str]
    completion: _Completion | None
    kept: list[object] = []


class Register(Struct):
    """What `lineagewatch export requests` writes as JSON."""

    scope: Scope
    timezone: str
    requests: list[_Request]


@dataclass
class Restored:
    """The requests whose people a backup may hold. The mappings give each one's state, such as "open"."""

    since: datetime
    as_of: datetime
    with_keys: dict[Entry, str] = field(default_factory=dict)
    forgotten: dict[str, str] = field(default_factory=dict)
    never_sought: dict[str, str] = field(default_factory=dict)
    held: list[str] = field(default_factory=list)
    not_begun: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        return not (self.forgotten or self.never_sought or self.unknown)


def restored(taken: date, register: Register, entries: dict[str, Entry]) -> Restored:
    """A backup may hold whoever had a copy left when it was taken. Of its day, the first instant counts."""
    zone = ZoneInfo(register.timezone)
    since = taken if isinstance(taken, datetime) else datetime.combine(taken, time(), zone)
    found = Restored(since.astimezone(zone), register.scope.as_of.astimezone(zone))
    if found.as_of < since:
        raise ValueError(f"the register is of {found.as_of:%Y-%m-%d}, before that backup: export it again")
    for request in (own for own in register.requests if own.kind == "erasure"):
        if request.status == "open" and not request.erased:  # Its person may not even have proved who they are.
            found.not_begun.append(request.id)
            continue
        if request.status == "open":
            state = "open"
        elif request.completion and request.completion.at >= since:
            state = f"complete on {request.completion.at.astimezone(zone):%Y-%m-%d}"
        else:
            found.held += [request.id] * (request.status == "held" and bool(request.erased))
            continue
        state += ", with copies that must be kept" * bool(request.kept)
        if (entry := entries.get(request.id.casefold())) and not entry.forgotten:
            found.with_keys[entry] = state
        else:
            (found.forgotten if entry else found.never_sought)[request.id] = state
    known = {request.id.casefold() for request in register.requests}
    found.unknown = [entry.id for name, entry in entries.items() if name not in known]
    return found


def as_text(found: Restored) -> Iterator[str]:
    def lines(states: dict[str, str]) -> list[str]:
        return [f"{request}: {state}" for request, state in states.items()]

    count = len(found.with_keys) + len(found.forgotten) + len(found.never_sought)
    yield (
        f"A backup of {found.since:%Y-%m-%d %H:%M %Z} may hold the people of {counted(count, 'request')}, "
        f"by the register of {found.as_of:%Y-%m-%d %H:%M %Z}."
    )
    yield from section("Erase again:", lines({entry.id: state for entry, state in found.with_keys.items()}))
    yield from section(
        "Erase again, but their keys are forgotten. Give them from the tickets with `keyring mend ID --requests FILE`:",
        lines(found.forgotten),
    )
    yield from section(
        "Erase again, but the keyring never had them. Give them from the tickets with `search --requests FILE`:",
        lines(found.never_sought),
    )
    yield from section("On hold, after something was erased. Ask whoever set the hold:", found.held)
    yield from section("Open, and not known to be erased anywhere. Go by each one's steps:", found.not_begun)
    yield from section("In the keyring and not in the register, so nothing is known of them:", found.unknown)
