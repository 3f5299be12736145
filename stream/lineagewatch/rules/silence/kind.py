"""The words of `silent_job`."""

from lineagewatch.common.times import DAY, HOUR, MINUTE, SECOND
from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.base import AlertKind, Wording
from lineagewatch.rules.silence.rule import Silence, SilenceRule

_UNITS = ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"))


def _spell(duration: int) -> str:
    size, unit = next(((size, unit) for size, unit in _UNITS if duration % size == 0), (SECOND, "s"))
    return f"{duration / size:.10g}{unit}"


def _word(finding: Silence) -> Wording:
    job, every = finding.subject, _spell(finding.expect_every)
    if finding.reason == "never_seen":
        return Wording(
            summary=f"{job} is expected every {every}, and has never sent an event.",
            action="Check its name in the policy, and that it emits lineage. Until it does, its copies are unknown.",
            fix="lineagewatch policy check POLICY --url MONITOR",
        )
    return Wording(
        summary=f"{job} is expected every {every}, and has sent nothing for longer.",
        action="See whether it has stopped, or runs without emitting: then its copies are unknown. "
        "If it only runs less often now, say how often.",
        fix=f"jobs:\n  {policy_key(job)}: {{expect_every: DURATION}}",
    )


SILENT_JOB = AlertKind("silent_job", "Jobs that have gone silent", "job", SilenceRule, _word)
