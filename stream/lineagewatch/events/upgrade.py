"""Brings facts of earlier formats up to date, as far as what they kept allows."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from lineagewatch.common.times import DAY
from lineagewatch.events.edits import Spelling, renamed, renamed_rows
from lineagewatch.events.emitters.dbt import with_test_marked
from lineagewatch.events.emitters.registry import emitter_of_stored, is_placeholder
from lineagewatch.events.facets.own import with_plausible_times
from lineagewatch.events.facts import (
    Blob,
    Correction,
    DatasetFact,
    ErasureCommand,
    Fact,
    JobFact,
    Mention,
    Rejection,
    Respelling,
)
from lineagewatch.events.names import respell, respell_keeping_globs, split_name

_Mentions = tuple[Mention, ...]

# Every other reason was also given for events that name datasets: "not JSON" for one that was gzipped or cut off.
_NAMED_NOTHING = "the record has no value"


def spelling_since(version: int) -> Spelling:
    """Return what gives today's spelling to a name that was stored in this format."""
    # Since format 2 a job's glob is cut off before it is stored, so one that is left names a folded dataset.
    return respell if version == 1 else respell_keeping_globs


def upgrade_all(facts: list[Fact], version: int) -> list[Fact]:
    """Return the facts of one record, upgraded, after a note of each name whose spelling changes."""
    notes = respellings((name for fact in facts for name in _dataset_names(fact)), version)
    return [*notes, *(upgrade(fact, version) for fact in facts)]


def respellings(stored_names: Iterable[str], version: int) -> list[Respelling]:
    """Return a note for each of the names that is spelled otherwise today."""
    spell = spelling_since(version)
    return [Respelling(former, name) for former in dict.fromkeys(stored_names) if (name := spell(former)[0]) != former]


def _dataset_names(fact: Fact) -> Iterator[str]:
    match fact:
        case JobFact():
            mentions = fact.inputs + fact.outputs
        case DatasetFact():
            mentions = (fact.dataset,)
        case Respelling():
            mentions = (Mention(fact.name),)
        case _:
            return
    for mention in mentions:
        yield mention.name
        yield from (link.name for link in mention.links)
        yield from mention.stated_inputs or ()
        yield from mention.column_inputs
        if mention.previous:
            yield mention.previous


def upgrade(fact: Fact, version: int) -> Fact:
    """Return a fact of an earlier format as this release would have made it from the same event."""
    if isinstance(fact, Rejection):  # What it named was not kept.
        return replace(fact, names_more=fact.reason != _NAMED_NOTHING)
    fact = _respelled(fact, spelling_since(version))
    if version == 1:
        fact = _with_fields_of_format_2(fact)
    return emitter_of_stored(fact).mend(fact) if isinstance(fact, JobFact) else fact


def _respelled(fact: Fact, spell: Spelling) -> Fact:
    match fact:
        case JobFact():
            return replace(
                fact, inputs=_renamed(fact.inputs, spell, False), outputs=_renamed(fact.outputs, spell, True)
            )
        case DatasetFact():
            if log := fact.inspection:
                commits = (replace(one, source=one.source and spell(one.source)[0]) for one in log.commits)
                fact = replace(fact, inspection=replace(log, commits=tuple(commits)))
            return replace(fact, dataset=renamed(fact.dataset, spell, written=True))
        case ErasureCommand():
            return replace(fact, datasets=tuple(dict.fromkeys(spell(name)[0] for name in fact.datasets)))
        case Correction():
            # An unlink keeps both its ends, even if they are now one name.
            return replace(fact, datasets=tuple(spell(name)[0] for name in fact.datasets))
        case Respelling():
            return replace(fact, name=spell(fact.name)[0])
        case Blob() if rows := renamed_rows(fact, spell):
            # It keeps its id, by which the facts after it name it.
            return replace(fact, rows=msgspec.Raw(msgspec.json.encode(rows)))
    return fact


@lru_cache(maxsize=4096)  # A job says the same in run after run.
def _renamed(mentions: _Mentions, spell: Spelling, written: bool) -> _Mentions:
    return tuple(renamed(mention, spell, written) for mention in mentions)


def _with_fields_of_format_2(fact: Fact) -> Fact:
    if isinstance(fact, DatasetFact):
        return replace(fact, dataset=_with_plausible_requests(with_test_marked(fact.dataset), fact.time))
    if not isinstance(fact, JobFact):
        return fact
    outputs = tuple(map(with_test_marked, fact.outputs))
    plausible = tuple(_with_plausible_requests(output, fact.time) for output in outputs)
    return replace(
        fact,
        outputs=plausible,
        # Format 1 did not tell START from RUNNING.
        starts=bool(fact.run) and not fact.state,
        placeholder=is_placeholder(split_name(fact.job)[1]),
        implausible=fact.implausible or plausible != outputs,
    )


def _with_plausible_requests(mention: Mention, time: int) -> Mention:
    return replace(mention, erasures=with_plausible_times(mention.erasures, time + DAY))
