"""Brings facts of format 1 up to date, as far as what they kept allows."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from lineagewatch.common.times import DAY
from lineagewatch.events.edits import renamed, renamed_rows
from lineagewatch.events.emitters.dbt import with_test_marked
from lineagewatch.events.emitters.registry import emitter_of, is_placeholder
from lineagewatch.events.facets.erasure import with_plausible_times
from lineagewatch.events.facts import Blob, DatasetFact, ErasureCommand, Fact, JobFact, Mention, Respelling
from lineagewatch.events.names import respell, split_name


def upgrade_all(facts: list[Fact]) -> list[Fact]:
    """Return the facts of one record, upgraded, after a note of each name whose spelling changes."""
    return [*respellings(name for fact in facts for name in _dataset_names(fact)), *map(upgrade, facts)]


def respellings(stored_names: Iterable[str]) -> list[Respelling]:
    """Return a note for each of the names that is spelled otherwise today."""
    return [
        Respelling(former, name) for former in dict.fromkeys(stored_names) if (name := respell(former)[0]) != former
    ]


def _dataset_names(fact: Fact) -> Iterator[str]:
    match fact:
        case JobFact():
            mentions = fact.inputs + fact.outputs
        case DatasetFact():
            mentions = (fact.dataset,)
        case _:
            return
    for mention in mentions:
        yield mention.name
        yield from (link.name for link in mention.links)
        yield from mention.stated_inputs or ()


def upgrade(fact: Fact) -> Fact:
    """Return the fact as this release would have made it from the same event."""
    match fact:
        case JobFact():
            return _job_fact(fact)
        case DatasetFact():
            return replace(fact, dataset=_with_plausible_requests(_output(fact.dataset), fact.time))
        case ErasureCommand():
            return replace(fact, datasets=tuple(dict.fromkeys(respell(name)[0] for name in fact.datasets)))
        case Blob() if rows := renamed_rows(fact, respell):
            # It keeps its id, by which the facts after it name it.
            return replace(fact, rows=msgspec.Raw(msgspec.json.encode(rows)))
    return fact


def _job_fact(fact: JobFact) -> JobFact:
    outputs = tuple(map(_output, fact.outputs))
    plausible = tuple(_with_plausible_requests(output, fact.time) for output in outputs)
    fact = replace(
        fact,
        inputs=tuple(renamed(mention, respell, written=False) for mention in fact.inputs),
        outputs=plausible,
        # Format 1 did not tell START from RUNNING.
        starts=bool(fact.run) and not fact.state,
        placeholder=is_placeholder(split_name(fact.job)[1]),
        implausible=fact.implausible or plausible != outputs,
    )
    return emitter_of(fact, producer=None).mend(fact)


def _output(mention: Mention) -> Mention:
    return with_test_marked(renamed(mention, respell, written=True))


def _with_plausible_requests(mention: Mention, time: int) -> Mention:
    return replace(mention, erasures=with_plausible_times(mention.erasures, time + DAY))
