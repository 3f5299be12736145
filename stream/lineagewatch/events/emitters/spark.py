"""Knows the habits of OpenLineage's Spark listener."""

import re

from msgspec.structs import replace

from lineagewatch.events import marks
from lineagewatch.events.edits import marked
from lineagewatch.events.emitters import databricks, iceberg
from lineagewatch.events.emitters.base import Emitter, script_of
from lineagewatch.events.envelope import Envelope
from lineagewatch.events.facts import JobFact, Mention
from lineagewatch.events.mentions import MentionReader
from lineagewatch.events.sql.script import NO_SCRIPT, Script, effects_by_output, with_effects, with_past_reads
from lineagewatch.events.sql.writes import SqlEffect

# Spark claims these for some partitions too, for writes that failed, and for tables whose files stay.
_DOUBTFUL = frozenset({marks.OVERWRITE, marks.TRUNCATE, marks.DROP})
# A job is named `application.plan_node.table`, and the node tells the kind of write even without SQL.
_MARK_BY_NODE = {
    "overwrite_partitions_dynamic": marks.PARTIAL,
    "delta_dynamic_partition_overwrite_command": marks.PARTIAL,
    "truncate_partition": marks.PARTIAL,
    "replace_data": marks.KEEPS_ROWS,
    "replace_iceberg_data": marks.KEEPS_ROWS,
    "write_delta": marks.KEEPS_ROWS,
    "write_iceberg_delta": marks.KEEPS_ROWS,
    "delete_from_table": marks.KEEPS_ROWS,
    "merge_into_command": marks.KEEPS_ROWS,
    "update_command": marks.KEEPS_ROWS,
    "delete_command": marks.KEEPS_ROWS,
    "atomic_create_table_as_select": marks.CREATES_ONCE,
    "create_table_as_select": marks.CREATES_ONCE,
}
_NODE = re.compile(rf"\.(?:execute_)?({'|'.join(_MARK_BY_NODE)})(?:_exec|_edge)?(?:\.|$)")


class Spark(Emitter):
    integration = "SPARK"
    producers = ("/integration/spark",)

    def read(self, fact: JobFact, event: Envelope, reader: MentionReader) -> JobFact:
        if not (fact.inputs or fact.outputs):
            return fact
        fact = iceberg.with_reports(fact, event, reader.skipped)
        if (script := script_of(event, reader)) is not NO_SCRIPT:
            fact = with_effects(with_past_reads(fact, script), _effects(script, fact.outputs))
        return databricks.with_mounts_resolved(fact, event, reader)

    def mend(self, fact: JobFact) -> JobFact:
        shown: tuple[str, ...] = ()
        if fact.outputs and (node := _NODE.search(fact.job)):
            shown = (_MARK_BY_NODE[node[1]],)
        return replace(
            fact,
            starts=False,  # It repeats START within one run, also after a COMPLETE.
            inputs=tuple(map(iceberg.input_without_ref, fact.inputs)),
            outputs=tuple(_output(output, shown) for output in fact.outputs),
        )


def _output(output: Mention, shown: tuple[str, ...]) -> Mention:
    if not _DOUBTFUL.isdisjoint(output.marks):
        shown += (marks.DOUBTED,)
    return marked(iceberg.output_without_ref(output), *shown)


def _effects(script: Script, outputs: tuple[Mention, ...]) -> dict[str, set[SqlEffect]]:
    """Tell what the statement did to each output. The inner nodes of its plan are runs that repeat its SQL."""
    effects = effects_by_output(script, outputs)
    if len(script.writes) != 1 or len(outputs) != 1:
        return effects
    ((table, done),), (output,) = script.writes.items(), outputs
    if not effects:
        # A table that is named by a location of its own is still the statement's one target.
        effects = {output.name: set(done)}
    if iceberg.writes_branch(table, output):
        effects[output.name] = {SqlEffect.OVERWRITES_PART} | (done & {SqlEffect.CHANGES})
    return effects
