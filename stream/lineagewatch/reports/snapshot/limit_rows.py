"""The rows about the limits that jobs are under, and their breaches."""

from lineagewatch.reports.snapshot.spool import RowSpool
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.flow.rule import FlowRule
from lineagewatch.rules.retention.rule import Overkept


def add_limits(spool: RowSpool, engine: Engine) -> None:
    rule = engine.rule(FlowRule)
    for job in engine.store.jobs:
        for limit in rule.restrictions(job, engine.now):
            spool.add(
                "limits",
                job=job,
                kind=limit.kind,
                dataset=limit.dataset,
                allowed=limit.allowed,
                actual=limit.actual or None,
                breached=limit.breached,
                path=limit.trace.path,
                path_omitted=limit.trace.omitted,
            )
    for finding in engine.findings.values():
        if isinstance(finding, Overkept):
            spool.add(
                "limits",
                job=finding.evidence.job or None,
                kind="retention",
                dataset=finding.subject,
                allowed=[finding.retention],
                actual=None,
                breached=True,
                path=[finding.subject],
                path_omitted=0,
            )
