"""Judges the facts before and after a redaction, to show that it changes no verdict."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from lineagewatch.common.errors import UserError
from lineagewatch.events.redaction.redactor import Redactor
from lineagewatch.kafka.backup import StoredRecord
from lineagewatch.kafka.replay import replayed
from lineagewatch.policy.model import Policy
from lineagewatch.rules.engine import Engine

_EXAMPLES = 5


class RedactedJudgement(NamedTuple):
    """What a monitor would say, in redacted names."""

    verdicts: dict[tuple[str, ...], tuple[object, ...]]  # by what they are about
    renamed: list[str]  # the datasets, jobs and erasures whose names the redactor changes


def judgement(
    records: Callable[[], Iterable[StoredRecord]], policy: Policy, now: int, redactor: Redactor, folder: Path
) -> RedactedJudgement:
    """Judge the facts among the records, in a store that is made in `folder` and deleted again."""
    with replayed(records, policy, folder) as store:
        engine = Engine(store, policy)
        engine.evaluate(now)

        def dataset(shown: str) -> str:
            return min(map(redactor, engine.graph.aliases.names(shown)))  # Another alias may come to be shown.

        verdicts: dict[tuple[str, ...], tuple[object, ...]] = {}
        for subject, finding in engine.findings.items():
            name = dataset(subject.name) if subject.name in engine.graph else redactor(subject.name)
            verdicts[subject.kind, name] = (finding.severity,)
        names = [*store.datasets, *store.jobs]
        for erasure in engine.erasures():
            names.append(erasure.id)
            verdicts["erasure", redactor(erasure.id)] = (erasure.status, erasure.opened_at, erasure.deadline)
            for copy in erasure.datasets:
                verdicts["erasure", redactor(erasure.id), dataset(copy.dataset)] = (copy.state, copy.cleared_at)
        verdicts["the number of datasets and jobs",] = (len(store.datasets), len(store.jobs))
        return RedactedJudgement(verdicts, sorted(redactor(name) for name in names if redactor(name) != name))


def require_same(before: RedactedJudgement, after: RedactedJudgement) -> None:
    """Raise UserError if any verdict differs."""
    subjects = before.verdicts.keys() | after.verdicts.keys()
    differing = sorted(about for about in subjects if before.verdicts.get(about) != after.verdicts.get(about))
    if differing:
        raise UserError(
            f"nothing was changed, since verdicts would differ ({len(differing):,}): "
            f"{'; '.join(' '.join(about) for about in differing[:_EXAMPLES])}. Usually a pattern of the policy "
            "matches only a part of the text, or the text is part of a word that the rules read"
        )
