"""The engine over declarations alone, so that a change can be judged before anything has run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from lineagewatch.common.errors import UserError
from lineagewatch.common.times import format_time
from lineagewatch.events.decode import Rejected, decode
from lineagewatch.events.facts import Fact
from lineagewatch.events.names import split_name
from lineagewatch.policy.imports.model import Declarations
from lineagewatch.policy.model import Policy
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.offline import new_engine_over_files

_NO_RUN = "as-declared"


@contextmanager
def engine_over_declarations(policy: Policy, now: int) -> Iterator[Engine]:
    """Yield an engine that has judged one run of each declared job, as if it had ended `grace` ago."""
    if not policy.declared.datasets and not policy.declared.jobs:
        raise UserError("name event files, or give a --policy whose imports declare datasets or jobs")
    with new_engine_over_files([], policy) as engine:
        engine.apply(_facts(policy.declared, now - policy.grace))
        engine.evaluate(now)
        yield engine


def _named(name: str) -> dict[str, str]:
    namespace, short = split_name(name)
    return {"namespace": namespace, "name": short or "/"}


def _facts(declared: Declarations, time: int) -> Iterator[Fact]:
    events: list[tuple[str, dict[str, object]]] = [
        (dataset.file, {"dataset": _named(dataset.name)}) for dataset in declared.datasets
    ]
    for job in declared.jobs:
        if job.emits or job.purpose:  # Nobody asks a dashboard for a purpose, but one that it states is judged.
            run = {"eventType": "COMPLETE", "run": {"runId": _NO_RUN}, "job": _named(job.name)}
            inputs = [_named(read.dataset) for read in job.inputs]
            events.append((job.file, {**run, "inputs": inputs, "outputs": list(map(_named, job.outputs))}))
    for file, event in events:
        try:
            fact, blobs = decode(json.dumps({**event, "eventTime": format_time(time)}).encode(), time)
        except Rejected as rejected:
            raise UserError(f"{file} declares what no event could report: {rejected}") from None
        yield from (*blobs, fact)
