"""Voids a run whose events are wrong."""

from msgspec.structs import replace

from lineagewatch.common.text import counted
from lineagewatch.common.times import to_datetime, wall_clock
from lineagewatch.rules.corrections.commands import CorrectionRequest, checked_correction
from lineagewatch.rules.erasure.explain.phrases import when
from lineagewatch.web.forms.base import MOST_ROWS, REASON, FormAction, FormContext, FormField, Preview, Typed, reason_of
from lineagewatch.web.pages.links import Links


class VoidRun(FormAction):
    name, title = "void", "Void a run"
    about = "For a run whose events are wrong. Every answer will be as if they had never come."
    fields = (
        FormField("job", "Job", "As namespace/name.", required=True),
        FormField("run", "Run id", required=True),
        REASON,
    )

    def preview(self, typed: Typed, context: FormContext) -> Preview:
        said = CorrectionRequest(
            action="void", by=context.by, reason=typed["reason"], job=typed["job"], run=typed["run"]
        )
        with context.monitor.reading() as engine:
            void = replace(checked_correction(said, engine.graph, wall_clock()), verified=context.signer.verified)
            run = engine.store.run(void.job, void.runs[0])
            assert run is not None  # The check has found it.
            wiring = engine.graph.wiring(run.shape)
            served = sorted(
                request.id
                for request in engine.erasure_rule.requests()
                if any((erasing.job, erasing.run) == (run.job, run.id) for erasing in request.erasings)
            )
        rows = [(name, "read") for name in wiring.reads] + [(feed.dataset, "wrote") for feed in wiring.feeds]
        warnings = ["A copy that only this run made is no longer followed, and one that it cleared opens again."]
        if served:
            warnings.append(
                f"It erased for {counted(len(served), 'request')}: {', '.join(served[:MOST_ROWS])}. "
                "One that nothing else shows is no longer listed."
            )
        return Preview(
            effects=[
                f"The run of {run.job} that started at {when(to_datetime(run.start))} no longer counts.",
                "The monitors rebuild their stores, and answer again when they are done.",
                "Every report says that it was voided. `lineagewatch evidence reverse` takes it back.",
            ],
            record=lambda: context.monitor.record(void),
            done=f"The run of {run.job} is void.",
            scope=served,
            warnings=warnings,
            headings=("Dataset", "The run"),
            rows=rows[:MOST_ROWS],
            rows_omitted=len(rows[MOST_ROWS:]),
        )

    def commands(self, typed: Typed) -> list[list[str]]:
        job, run = typed.optional("job") or "JOB", typed.optional("run") or "ID"
        return [["evidence", "void", "--job", job, "--run", run, *reason_of(typed)]]

    def home(self, typed: Typed, url: Links) -> str:
        return url("/evidence")  # A job whose only run is void has no page.
