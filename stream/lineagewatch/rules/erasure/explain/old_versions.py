"""When the old versions of a table stop holding rows that have left its current one."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Literal, NamedTuple

from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.modes import Mode, completed_in
from lineagewatch.state.timeline import FOREVER, Tick, time_of


class Lapse(NamedTuple):
    """The moment at which no old version has the rows any more, and what says so."""

    time: int
    shown_by: Literal["inspection", "drop", "purge", "history"]


def lapse_of(histories: Histories, dataset: str, removed: Tick) -> Lapse | None:
    """Return the first lapse after the removal that no inspection has proved wrong. It may lie in the future."""
    removed_at = time_of(removed)
    looks = [look for look in histories.table_log(dataset).looks_after(removed_at) if look.seen.format != "folder"]
    retaining = [
        look.time for look in looks if look.seen.oldest_retained is not None and look.seen.oldest_retained <= removed_at
    ]
    lapses = [Lapse(look.time, "inspection") for look in looks if look.seen.format != "absent"]
    lapses += _claimed(histories, dataset, removed)
    return min((lapse for lapse in lapses if not retaining or lapse.time > retaining[-1]), default=None)


def _claimed(histories: Histories, dataset: str, removed: Tick) -> Iterator[Lapse]:
    profile, removed_at = histories.profiles[dataset], time_of(removed)
    if profile.history is not None:
        yield Lapse(removed_at + profile.history, "history")
    for purge in histories.table_log(dataset).purges:
        if purge.before >= removed_at:
            yield Lapse(purge.time, "purge")
    # A dropped lake table takes its files along. A warehouse keeps a dropped table for its time travel.
    for history in histories.into(dataset).of(completed_in(Mode.DROP), removed) if profile.table_format else ():
        end, _ = history.timeline.first_to_end(bisect_left(history.timeline.reach, removed), removed)
        if end < FOREVER:
            yield Lapse(time_of(end), "inspection" if history.observed else "drop")
