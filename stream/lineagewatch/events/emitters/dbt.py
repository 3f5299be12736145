"""Knows the habits of `dbt-ol`, with and without structured logs."""

from collections.abc import Iterator

from msgspec import Raw
from msgspec.structs import replace

from lineagewatch.events import marks
from lineagewatch.events.edits import marked, with_outputs_marked
from lineagewatch.events.emitters.base import Emitter, is_worth_reading, note, raw_sql, script_of
from lineagewatch.events.envelope import ABSENT, Envelope
from lineagewatch.events.facets.job import full_refresh
from lineagewatch.events.facts import JobFact, Mention
from lineagewatch.events.mentions import MentionReader
from lineagewatch.events.names import dataset_name, split_name
from lineagewatch.events.sql.moves import Action, Step
from lineagewatch.events.sql.script import (
    NO_SCRIPT,
    SCRATCH_INFIX,
    Script,
    effects_by_output,
    read_queried_tables,
    with_effects,
    with_past_reads,
    with_tables_moved,
)
from lineagewatch.events.sql.words import NamedTables, WrittenName, lowered, unplaced
from lineagewatch.events.sql.writes import SqlEffect

_SCRATCH = SCRATCH_INFIX.encode()
_FULL_REFRESH = Raw(b'{"full_refresh":true}')
_MATERIALIZED = frozenset(marks.BY_MATERIALIZATION.values())
_MAKES_TABLE = frozenset({SqlEffect.CREATES, SqlEffect.CREATES_AS, SqlEffect.INSERTS})


class Dbt(Emitter):
    integration = "DBT"
    producers = ("/integration/dbt",)

    def generalise(self, event: Envelope) -> None:
        # Its SQL is read whole, and a statement counts only once it is complete.
        if any(event.inputs or ()) or any(event.outputs or ()):
            event.eventType = None
        of_run = event.run and event.run.facets
        if of_run and (refreshes := full_refresh(of_run.dbt_run, [])) is not None:
            of_run.dbt_run = _FULL_REFRESH if refreshes else ABSENT  # The facet also has the invocation's id.

    def read_writes(self, fact: JobFact, event: Envelope, reader: MentionReader) -> JobFact:
        if not (fact.inputs or fact.outputs):
            # With structured logs, each statement is a run of its own below its node, and names no dataset.
            if fact.parent and _is_test(fact.parent.job) and _makes_table(script_of(event, reader)):
                return replace(fact, parent_marks=(marks.STORED,))
            return _statement(fact, event, reader)
        fact = _with_omitted_parents(fact, event, reader)
        if (script := script_of(event, reader)) is NO_SCRIPT:
            return fact
        if _makes_table(script):
            outputs = (marked(out, marks.STORED) if marks.DBT_TEST in out.marks else out for out in fact.outputs)
            fact = replace(fact, outputs=tuple(outputs))
        fact = with_past_reads(fact, script)
        if fact.full_refresh:
            return fact
        # dbt swaps a rebuilt table in with ALTER, and loads a seed after DELETE. The materialization knows better.
        unexplained = tuple(output for output in fact.outputs if _MATERIALIZED.isdisjoint(output.marks))
        effects = effects_by_output(script, unexplained)
        return with_effects(fact, {name: done - {SqlEffect.CREATES_AS} for name, done in effects.items()})

    def mend(self, fact: JobFact) -> JobFact:
        if any(map(_is_ephemeral, fact.outputs)):
            outputs = (marked(out, marks.EPHEMERAL) if _is_ephemeral(out) else out for out in fact.outputs)
            return replace(fact, outputs=tuple(outputs))
        if not fact.outputs or note(fact, "job_type") != "SEED":
            return fact
        # A seed is reloaded whole from its file. Releases without the `dbt_model` facet say so only by the job's type.
        return with_outputs_marked(fact, marks.DBT_TABLE)


def with_test_marked(output: Mention) -> Mention:
    """Mark a test's table in a fact of format 1, where it was a helper that is built as a table."""
    if output.type == "DBT_HELPER" and marks.DBT_TABLE in output.marks:
        return marked(replace(output, type="DBT_TEST"), marks.DBT_TEST)
    return output


def _with_omitted_parents(fact: JobFact, event: Envelope, reader: MentionReader) -> JobFact:
    """Add the tables that a model's compiled SQL reads, and its event leaves out.

    Without structured logs, those are its seeds and snapshots, and all that its ephemeral models read.
    Only then does a model's own event have SQL.
    """
    sql = event.job and event.job.facets and event.job.facets.sql
    model = event.outputs[0] if event.outputs and len(event.outputs) == len(fact.outputs) == 1 else None
    queried = read_queried_tables(sql, reader.skipped) if model and sql else None
    if not model or not queried or note(fact, "job_type") not in ("MODEL", "SNAPSHOT"):
        return fact
    (output,), named = fact.outputs, NamedTables(fact.inputs + fact.outputs)
    # `ref` spells a table with as many parts as the model's own name has. A shorter name is a WITH clause's.
    parts = model.name.count(".") + 1
    if omitted := [table for table in queried.tables if len(table) == parts > 1 and not named.find(lowered(table))]:
        names = (dataset_name(model.namespace, ".".join(table))[0] for table in omitted)
        output = replace(output, column_inputs=tuple(sorted({*output.column_inputs, *names})))
    return replace(fact, outputs=(output if queried.whole else marked(output, marks.INPUTS_MISSING),))


def _is_ephemeral(output: Mention) -> bool:
    return output.type == "DBT_HELPER" and marks.VIEW in output.marks


def _statement(fact: JobFact, event: Envelope, reader: MentionReader) -> JobFact:
    """Add what one statement did to the scratch tables of its model, or else what it moved, as a hook may."""
    if fact.state == "complete" and fact.parent and _SCRATCH in raw_sql(event):
        steps = script_of(event, reader).steps
        if done := {unplaced(table): found for step in steps for table, found in _on_scratch_tables(step)}:
            outputs = (Mention(name, marks=tuple(sorted((*found, marks.SCRATCH)))) for name, found in done.items())
            return replace(fact, outputs=tuple(outputs))
    if is_worth_reading(fact, event) and _SCRATCH not in raw_sql(event):
        script = script_of(event, reader)
        return with_tables_moved(fact, script)[0] if script.moves else fact
    return fact


def _on_scratch_tables(step: Step) -> Iterator[tuple[WrittenName, tuple[str, ...]]]:
    """Yield each scratch table that the step makes or removes, with the marks of that."""
    found: list[tuple[WrittenName, tuple[str, ...]]] = []
    source = step.sources[0] if step.sources else ()
    match step.action:
        case Action.CREATES:
            found = [(step.table, (marks.RENAME,))]
        case Action.DROPS | Action.DROPS_VIEW:  # Some adapters rename a view with ALTER TABLE.
            found = [(step.table, (marks.MOVED,))]
        case Action.RENAMES:
            beside = (*source[: -len(step.table)], *step.table)
            found = [(source, (marks.MOVED, marks.RENAMED_AWAY)), (beside, (marks.RENAME, marks.TAKEN_WHOLE))]
        case Action.SWAPS:
            found = [(table, (marks.RENAME, marks.TAKEN_WHOLE)) for table in (source, step.table)]
    return ((table, shown) for table, shown in found if SCRATCH_INFIX in table[-1].lower())


def _is_test(job: str) -> bool:
    name = split_name(job)[1]
    return name.startswith("test.") or "/test." in name


def _makes_table(script: Script) -> bool:
    return any(not _MAKES_TABLE.isdisjoint(effects) for effects in script.writes.values())
