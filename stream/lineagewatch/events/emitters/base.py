"""Defines what an emitter's module can do, and how an emitter with no known habits is read."""

from functools import partial

from lineagewatch.common.cache import cached_by_size
from lineagewatch.events import marks
from lineagewatch.events.edits import with_outputs_marked
from lineagewatch.events.envelope import NO_JOB_FACETS, Envelope
from lineagewatch.events.facets.base import MEBIBYTE
from lineagewatch.events.facets.job import extraction_failed
from lineagewatch.events.facts import JobFact
from lineagewatch.events.mentions import MentionReader
from lineagewatch.events.sql.script import (
    NO_SCRIPT,
    Script,
    effects_by_output,
    read_script,
    with_effects,
    with_past_reads,
    with_tables_moved,
    without_query,
)
from lineagewatch.events.sql.writes import may_show_a_move


class Emitter:
    """Reads the events of an emitter that follows the specification. A subclass adds one emitter's habits."""

    integration = ""  # its `jobType.integration`, in upper case
    producers: tuple[str, ...] = ()  # parts of its `producer` URL, in lower case

    def generalise(self, event: Envelope) -> None:
        """Take out of the event what differs from run to run, and makes no difference to `read`."""
        event.eventType = None
        if (of_job := event.job and event.job.facets) and of_job.sql:
            of_job.sql = of_job.sql if (cut := without_query(of_job.sql, [])) is None else cut

    def read(self, fact: JobFact, event: Envelope, reader: MentionReader) -> JobFact:
        """Add the evidence that only the event itself has, such as its SQL.

        Mostly it is given the event's gist, which has no real time, run id or version: see events/gist.py.
        """
        fact = self.read_writes(fact, event, reader)
        return with_outputs_marked(fact, marks.INPUTS_MISSING) if _misses_inputs(event, reader) else fact

    def read_writes(self, fact: JobFact, event: Envelope, reader: MentionReader) -> JobFact:
        """Add what the event shows of how the run read and wrote."""
        if not is_worth_reading(fact, event) or (script := script_of(event, reader)) is NO_SCRIPT:
            return fact
        fact, others = with_tables_moved(with_past_reads(fact, script), script)
        fact = with_effects(fact, effects_by_output(script, others))
        return with_outputs_marked(fact, marks.DOUBTED) if script.unread else fact

    def mend(self, fact: JobFact) -> JobFact:
        """Add the evidence that follows from the fact alone. Facts that earlier releases stored get this too."""
        return fact


def _misses_inputs(event: Envelope, reader: MentionReader) -> bool:
    """Tell whether the emitter says that it failed to extract some lineage. Even a malformed facet says so."""
    said = event.run and event.run.facets and event.run.facets.extractionError
    return bool(said and bytes(said) != b"null" and extraction_failed(said, reader.skipped) is not False)


def is_worth_reading(fact: JobFact, event: Envelope) -> bool:
    """Tell whether the event's SQL may show anything. Without datasets to describe, only a move or a drop counts."""
    return bool(fact.inputs or fact.outputs) or ((sql := raw_sql(event)) != b"" and _may_move(sql))


@partial(cached_by_size, capacity=64 * MEBIBYTE)
def _may_move(sql: bytes) -> bool:
    return may_show_a_move(sql.decode("latin-1"))


def raw_sql(event: Envelope) -> bytes:
    """Return the `sql` facet as JSON in lower case, for a quick look."""
    of_job = event.job and event.job.facets
    return bytes(of_job.sql).lower() if of_job else b""


def script_of(event: Envelope, reader: MentionReader) -> Script:
    """Return what the event's SQL shows."""
    of_job = (event.job and event.job.facets) or NO_JOB_FACETS
    return (read_script(of_job.sql, reader.skipped) if of_job.sql else None) or NO_SCRIPT


def note(fact: JobFact, key: str) -> str:
    """Return one of the fact's notes in upper case, or ""."""
    for name, value in fact.notes:
        if name == key:
            return value.upper()
    return ""
