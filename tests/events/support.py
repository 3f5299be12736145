"""Builds one event and decodes it."""

import json

from lineagewatch.events.decode import decode
from tests.support.events import micros, run


def fact_of(event):
    return decode(json.dumps(event).encode(), micros(100))[0]


def event_of(integration=None, query=None, reads=(), writes=(), job="app.job", dialect=None, **options):
    """The COMPLETE of a run at hour 1."""
    if integration:
        options["jobType"] = {"integration": integration, **options.get("jobType", {})}
    if query is not None:
        options["sql"] = {"query": query, "dialect": dialect}
    return run(job, 1, reads, writes, **options)[-1]


def sent(*arguments, **options):
    return fact_of(event_of(*arguments, **options))


def marks_of(*arguments, **options):
    return set(sent(*arguments, **options).outputs[0].marks)
