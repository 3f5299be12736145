"""Lists the emitters whose habits are known, and tells which one sent an event. Those with one habit stand here."""

from functools import lru_cache

from msgspec.structs import replace

from lineagewatch.events import marks
from lineagewatch.events.edits import with_outputs_marked
from lineagewatch.events.emitters.airflow import Airflow
from lineagewatch.events.emitters.base import Emitter, note
from lineagewatch.events.emitters.dbt import Dbt
from lineagewatch.events.emitters.spark import Spark
from lineagewatch.events.envelope import Envelope
from lineagewatch.events.facets.job import Notes, job_type
from lineagewatch.events.facts import JobFact


class Dagster(Emitter):
    integration = "DAGSTER"
    producers = ("/integration/dagster", "dagster-openlineage", "/dagster-io/")

    def mend(self, fact: JobFact) -> JobFact:
        # Every asset of a run gets its START when the run is planned, also one that has to wait for the others.
        return with_outputs_marked(fact, marks.PLANNED_START)


class Debezium(Emitter):
    integration = "DEBEZIUM"
    producers = ("/debezium/debezium",)

    def mend(self, fact: JobFact) -> JobFact:
        # A connector is always a stream: it sends FAIL to say that it restarts, and goes on under the same run id.
        return fact if fact.streaming else replace(fact, streaming=True)


class Flink(Emitter):
    integration = "FLINK"
    producers = ("/integration/flink",)

    def mend(self, fact: JobFact) -> JobFact:
        # Flink streams unless `jobType` says otherwise. An event that only reports a status says nothing either way.
        if fact.outputs and not note(fact, "integration"):
            return replace(fact, streaming=True)
        return fact


EMITTERS = (Spark(), Dbt(), Airflow(), Dagster(), Debezium(), Flink())

_ANY_OTHER = Emitter()
_LONGEST_PRODUCER = 300


def emitter_of(event: Envelope) -> Emitter:
    """Recognise the emitter by the job's `integration`, or else by the event's `producer`."""
    of_job = event.job and event.job.facets
    _, notes = (of_job and job_type(of_job.jobType, [])) or (False, ())
    return _recognise(notes, event.producer[:_LONGEST_PRODUCER] if isinstance(event.producer, str) else "")


def emitter_of_stored(fact: JobFact) -> Emitter:
    """Recognise the emitter by the job's `integration`, for a fact does not keep the `producer`."""
    return _recognise(fact.notes, "")


def is_placeholder(job: str) -> bool:
    """Tell whether a job's name, without its namespace, is what an emitter sends before it knows the real one."""
    return job == "unknown"


@lru_cache(maxsize=256)
def _recognise(notes: Notes, producer: str) -> Emitter:
    integration = dict(notes).get("integration", "").upper()
    for emitter in EMITTERS:
        if emitter.integration == integration:
            return emitter
    for emitter in EMITTERS:
        if any(part in producer.lower() for part in emitter.producers):
            return emitter
    return _ANY_OTHER
