"""What operators have said of one request, and how much of it stands."""

from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse
from typing import Self, TypeVar

from msgspec import Struct

from lineagewatch.events.corrections import is_same_person
from lineagewatch.events.facts import Asked, ErasureAction, ErasureCommand

_T = TypeVar("_T")

#: Each of these ends a request, or sets it aside. The last stands.
DECISIONS: tuple[ErasureAction, ...] = ("refuse", "hold", "no-data", "answer")
#: Each of these can end a request or put off its deadline. Under `four_eyes`, a confirmation must name it.
RULINGS: tuple[ErasureAction, ...] = (
    *DECISIONS,
    "keep",
    "extend",
    "ask-identity",
    "identified",
    "correct",
    "notify",
    "waive",
)


def says_erased(command: ErasureCommand) -> bool:
    """Tell whether the command could clear a copy. An opening with datasets can, just as an attestation."""
    return command.action in ("open", "attest") and bool(command.datasets)


def takes_two(command: ErasureCommand) -> bool:
    """Tell whether, under `four_eyes`, the command counts only with a second person."""
    return says_erased(command) or command.action in (*RULINGS, "withdraw")


def corrected_names(names: set[str], correction: ErasureCommand, resolve: Callable[[str], str]) -> set[str]:
    """Put the right datasets in place of the wrong ones, if there are any."""
    wrong = names.intersection(map(resolve, correction.wrong))
    return (names - wrong).union(map(resolve, correction.datasets)) if wrong else names


def _at(command: ErasureCommand) -> int:
    return command.time if command.at is None else command.at


class Attestation(Struct, frozen=True):
    """An operator's word that datasets were erased, by `attest` or `open`, and what has become of it."""

    command: ErasureCommand
    datasets: frozenset[str]  # under their present names, and without those that were retracted
    counts: bool  # False while it lacks the second person that `four_eyes` asks for
    withdrawn: bool  # The request was withdrawn afterwards. If the id comes back, this clears nothing.
    at: int


class Ruling(Struct, frozen=True):
    """One of the `RULINGS`, and the time in which it counts. A `keep` has one for each dataset."""

    command: ErasureCommand
    since: int | None  # None while it lacks its second person
    until: int | None = None  # its own end, or when it was taken back
    dataset: str = ""  # that is kept, under its present name

    @property
    def at(self) -> int:
        """Return when it says that the thing was done."""
        return _at(self.command)

    def lasts_at(self, now: int) -> bool:
        return self.until is None or now < self.until


class History(Struct, frozen=True):
    """All commands on one request, weighed."""

    commands: tuple[ErasureCommand, ...] = ()  # in order of time
    attestations: tuple[Attestation, ...] = ()  # without those that were wholly retracted
    withdrawal: ErasureCommand | None = None  # the last that counts
    waiting_withdrawal: ErasureCommand | None = None  # It counts once somebody else withdraws the request too.
    rulings: tuple[Ruling, ...] = ()  # in order of time

    @classmethod
    def of(cls, commands: Iterable[ErasureCommand], resolve: Callable[[str], str], four_eyes: bool) -> Self:
        """Weigh one request's commands, whatever their order. `resolve` gives a dataset's present name."""
        ordered = tuple(sorted(commands, key=lambda one: (one.time, repr(one))))
        withdrawal = waiting = None
        # A withdrawal is seconded by repeating it. Were it by `confirm`, one might end a request unawares.
        for one in (one for one in ordered if one.action == "withdraw"):
            if not four_eyes or (waiting and _seconds(one, waiting)):
                withdrawal, waiting = one, None
            else:
                waiting = one

        def second_word(one: ErasureCommand) -> ErasureCommand | None:
            """Return its confirmation or its calling off, whichever came first."""
            named = one.action if one.action in RULINGS else ""
            about = (other for other in ordered if one.time in other.confirms and other.confirmed == named)
            return next((other for other in about if other.action == "call-off" or _seconds(other, one)), None)

        def counts_since(one: ErasureCommand) -> int | None:
            return (second.time if (second := second_word(one)) else None) if four_eyes else one.time

        def is_called_off(one: ErasureCommand) -> bool:
            return one.action in RULINGS and (second := second_word(one)) is not None and second.action == "call-off"

        rulings = tuple(_rulings(tuple(filterfalse(is_called_off, ordered)), withdrawal, resolve, counts_since))
        corrections = [one.command for one in rulings if one.command.action == "correct" and one.since]
        retracted = {resolve(name): one.time for one in ordered if one.action == "retract" for name in one.datasets}
        attestations = []
        for one in filter(says_erased, ordered):
            names, at = {*map(resolve, one.datasets)}, _at(one)
            for later in (other for other in corrections if one.action == "open" and one.time <= other.time):
                names, at = corrected_names(names, later, resolve), later.at or at
            if left := frozenset(name for name in names if one.action == "open" or retracted.get(name, -1) < one.time):
                withdrawn = withdrawal is not None and one.time <= withdrawal.time
                attestations.append(Attestation(one, left, counts_since(one) is not None, withdrawn, at))
        return cls(ordered, tuple(attestations), withdrawal, waiting, rulings)

    def said(self, action: ErasureAction) -> list[ErasureCommand]:
        return [one for one in self.commands if one.action == action]

    def standing(self, action: ErasureAction, dataset: str) -> list[ErasureCommand]:
        """Return the openings or attestations of a dataset that were not taken back, confirmed or not."""
        kept = (one.command for one in self.attestations if dataset in one.datasets and not one.withdrawn)
        return [command for command in kept if command.action == action]

    def ruled(self, *actions: ErasureAction) -> list[Ruling]:
        """Return the rulings that count, of these actions."""
        return [one for one in self.rulings if one.command.action in actions and one.since is not None]

    def stated(self, field: Callable[[ErasureCommand], _T | None]) -> _T | None:
        """Return a field as its last correction has it, or else as the first receipt does."""
        return self.corrected(field) or next(filter(None, map(field, self.said("open"))), None)

    def corrected(self, field: Callable[[ErasureCommand], _T | None]) -> _T | None:
        return next(filter(None, (field(one.command) for one in reversed(self.ruled("correct")))), None)

    @property
    def asked(self) -> Asked | None:
        """Return the kind that was stated. A later receipt can make it both, and only a correction takes one away."""
        kinds = [one.kind for one in self.said("open") if one.kind]
        return self.corrected(lambda one: one.kind or None) or ("both" if "both" in kinds else next(iter(kinds), None))

    def asked_before(self, time: int) -> Asked | None:
        commands = tuple(one for one in self.commands if one.time <= time)
        return History(commands, rulings=tuple(one for one in self.rulings if (one.since or 0) <= time)).asked

    @property
    def unconfirmed(self) -> list[ErasureCommand]:
        """Return the openings and attestations that a confirmation would make count."""
        return [one.command for one in self.attestations if not one.counts and not one.withdrawn]

    @property
    def proposed(self) -> list[ErasureCommand]:
        """Return the rulings that a confirmation would make count."""
        return list(dict.fromkeys(one.command for one in self.rulings if one.since is None))

    def awaits_second_person(self, command: ErasureCommand) -> bool:
        return command == self.waiting_withdrawal or command in self.unconfirmed or command in self.proposed


def _rulings(
    ordered: tuple[ErasureCommand, ...],
    withdrawal: ErasureCommand | None,
    resolve: Callable[[str], str],
    counts_since: Callable[[ErasureCommand], int | None],
) -> Iterator[Ruling]:
    """Yield the rulings. A `reopen` or a withdrawal ends those that end anything, and calls off those that wait."""
    reopenings = [one for one in ordered if one.action == "reopen"]
    for one in (one for one in ordered if one.action in RULINGS):
        since = counts_since(one)
        for name in sorted(set(map(resolve, one.datasets))) if one.action == "keep" else [""]:
            ending = [other for other in reopenings if name in ({*map(resolve, other.datasets)} or {""})]
            ends = [other.time for other in (*ending, withdrawal) if other and other.time > one.time]
            if since is None and ends:
                continue
            until = min(filter(None, [*ends, one.until]), default=None) if one.action in (*DECISIONS, "keep") else None
            yield Ruling(one, since, until, name)


def _seconds(second: ErasureCommand, first: ErasureCommand) -> bool:
    return second.verified and not is_same_person(second.by, first.by)
