"""Knows the habits of Airflow's OpenLineage provider."""

from msgspec.structs import replace

from lineagewatch.events import marks
from lineagewatch.events.edits import marked
from lineagewatch.events.emitters.base import Emitter
from lineagewatch.events.facts import JobFact, Mention
from lineagewatch.events.names import split_name


class Airflow(Emitter):
    integration = "AIRFLOW"
    producers = ("/apache/airflow", "/integration/airflow")

    def mend(self, fact: JobFact) -> JobFact:
        if not any(map(_may_be_widened, fact.outputs)):
            return fact
        outputs = (marked(output, marks.DOUBTED) if _may_be_widened(output) else output for output in fact.outputs)
        return replace(fact, outputs=tuple(outputs))


def _may_be_widened(output: Mention) -> bool:
    """Tell whether a drop may be of some files only: the GCS operator reports the prefix `a/b` as the folder `a`."""
    if marks.DROP not in output.marks or not output.name.startswith("gs://"):
        return False
    return "." not in split_name(output.name)[1].rpartition("/")[2]
