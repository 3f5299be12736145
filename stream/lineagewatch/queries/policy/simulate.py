"""What another policy would change: the alerts that would fire or resolve, and the verdicts."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from lineagewatch.alerts.model import Alert, by_urgency, fit_policy_lines, to_alert
from lineagewatch.common.times import to_datetime
from lineagewatch.policy.entries import fitted
from lineagewatch.queries.question import Answer
from lineagewatch.rules.base import Finding
from lineagewatch.rules.erasure.model import State
from lineagewatch.rules.erasure.requests import ErasureStatus
from lineagewatch.rules.registry import Subject
from lineagewatch.view import View

SIMULATION_PATH = "/api/v1/policy/simulation"

_Pair = tuple[Any, Any]
_Decided = dict[tuple[str, ...], _Pair]


class ChangedAlert(BaseModel):
    before: Alert
    after: Alert


class ChangedVerdict(BaseModel):
    """State and reason are null where the dataset is no copy of the erased data at all."""

    erasure: str
    dataset: str
    state_before: State | None
    state_after: State | None
    reason_before: str | None
    reason_after: str | None


class ChangedErasure(BaseModel):
    """Status and deadline are null where there is no such request."""

    id: str
    status_before: ErasureStatus | None
    status_after: ErasureStatus | None
    deadline_before: datetime | None
    deadline_after: datetime | None


class Simulation(Answer):
    judged_at: datetime
    would_fire: list[Alert]
    would_resolve: list[Alert] = Field(description="As they fire now.")
    would_change: list[ChangedAlert] = Field(description="Those with another reason, severity or owner.")
    erasures: list[ChangedErasure]
    verdicts: list[ChangedVerdict]


def simulate(in_force: View, proposed: View) -> Simulation:
    """Compare two views of the same facts."""
    old, new = in_force.findings, proposed.findings
    changed = sorted(subject for subject in old.keys() & new.keys() if _demand(old[subject]) != _demand(new[subject]))
    (erasures, verdicts), (new_erasures, new_verdicts) = _decided(in_force), _decided(proposed)
    return Simulation(
        basis=in_force.basis,
        judged_at=to_datetime(proposed.now),
        would_fire=by_urgency(_alert(proposed, subject) for subject in new.keys() - old.keys()),
        would_resolve=by_urgency(_alert(in_force, subject) for subject in old.keys() - new.keys()),
        would_change=[
            ChangedAlert(before=_alert(in_force, subject), after=_alert(proposed, subject)) for subject in changed
        ],
        erasures=[
            ChangedErasure(
                id=id, status_before=was[0], status_after=now[0], deadline_before=was[1], deadline_after=now[1]
            )
            for (id,), was, now in _differing(erasures, new_erasures)
        ],
        verdicts=[
            ChangedVerdict(
                erasure=id,
                dataset=name,
                state_before=was[0],
                state_after=now[0],
                reason_before=was[1],
                reason_after=now[1],
            )
            for (id, name), was, now in _differing(verdicts, new_verdicts)
        ],
    )


def _alert(view: View, subject: Subject) -> Alert:
    alert = to_alert(subject.kind, view.findings[subject])
    return fit_policy_lines(alert, lambda lines: fitted(lines, view.policy_index, view.graph.aliases.names))


def _demand(finding: Finding) -> tuple[object, ...]:
    return finding.reason, finding.severity, finding.owner and finding.owner.name


def _decided(view: View) -> tuple[_Decided, _Decided]:
    """Return each erasure's status and deadline, and each copy's state and reason."""
    erasures, verdicts = _Decided(), _Decided()
    for erasure in view.erasures.reports():
        erasures[(erasure.id,)] = erasure.status, erasure.deadline
        verdicts |= {(erasure.id, one.dataset): (one.state, one.reason) for one in erasure.datasets}
    return erasures, verdicts


def _differing(before: _Decided, after: _Decided) -> Iterator[tuple[tuple[str, ...], _Pair, _Pair]]:
    for key in sorted({key for key, _ in before.items() ^ after.items()}):
        yield key, before.get(key, (None, None)), after.get(key, (None, None))
