"""Copies a monitor's state as of a past time: a checkpoint, and those later facts that may be dated before then."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

from lineagewatch.check import StateCopy, policy_as_of
from lineagewatch.common.errors import Unavailable
from lineagewatch.events.facts import Fact
from lineagewatch.events.records import write_facts
from lineagewatch.kafka.archive import Archive, topic_place
from lineagewatch.kafka.facts_log import FactsReader
from lineagewatch.kafka.port import Log
from lineagewatch.state.checkpoints import STORE, Checkpoints
from lineagewatch.state.restoring import Wanted, restore_store, undated_facts
from lineagewatch.view import View


def copy_past(kafka: Log, view: View, as_of: int, folder: Path) -> StateCopy:
    """Fill the folder. The answers are those of folding the whole log up to the view's offset, as of that time."""
    live, policy = view.store, policy_as_of(as_of, view.now, view.store, view.policy)
    place = topic_place(kafka, live.meta("origin")["topic_id"])
    wanted = Wanted(policy.fold, live.corrections, range(live.offset + 1), as_of)
    origin = restore_store(folder / "past", wanted, Checkpoints(place) if place else None)
    tail = range(origin.offset if origin else 0, live.offset)
    # What is skipped has events to count, and facts without a date. Only a store that is built alike can stand in.
    if place and policy.fold == live.folding.settings and not live.totals.outdated:
        events, stretches = live.totals.accepted, Archive(kafka, place).stretches(tail, as_of)
        facts = chain(undated_facts(live), *(read_facts_of(kafka, offsets) for offsets in stretches))
    else:
        events, facts = None, chain(live.gaps(), read_facts_of(kafka, tail))
    with (folder / "tail").open("wb") as file:
        write_facts(facts, file)
    return StateCopy(
        policy=policy,
        now=view.now,
        offset=live.offset,
        as_of=as_of,
        store=folder / "past" / STORE,
        tail=folder / "tail",
        events=events,
    )


def read_facts_of(kafka: Log, offsets: range) -> Iterator[Fact]:
    """Yield the facts at those offsets. Only a store knows which events were never read."""
    with closing(FactsReader(kafka, offsets.start, None)) as reader:
        while reader.offset < offsets.stop:
            if (batch := reader.read(kafka.connection.timeouts.patience, offsets.stop)) is None:
                raise Unavailable(f"cannot read {kafka.connection.facts_topic} to its end")
            yield from batch.facts
