"""`erasure list` and `erasure show` give the API's answers, from a snapshot too."""

from lineagewatch.cli.asking import asking
from lineagewatch.cli.commands.export.source import SnapshotSource
from lineagewatch.queries.erasures import ErasureAnswer, ErasureQuestion, Erasures, ErasuresQuestion, ListedErasure
from lineagewatch.queries.question import whole
from lineagewatch.queries.source import Freshness
from lineagewatch.reports.requests.waiting import waiting_in
from lineagewatch.reports.snapshot.erasures import read_erasure, read_summaries
from lineagewatch.rules.erasure.model import LIMITS


def _needs_snapshot(source: SnapshotSource) -> bool:
    source.check()
    return not source.is_events and bool(source.paths or source.as_of)


def all_erasures(source: SnapshotSource, waiting_for: str | None = None) -> Erasures:
    if not _needs_snapshot(source):
        with asking(source.url, source.paths, source.policy, source.as_of) as ask:
            return whole(ask, ErasuresQuestion(waiting_for=waiting_for), "erasures")
    with source.snapshot() as snapshot:
        waiting = set(waiting_in(snapshot, waiting_for)) if waiting_for else None
        listed = [
            ListedErasure(**dict(summary), overdue=summary.is_overdue(snapshot.manifest.as_of))
            for summary in read_summaries(snapshot)
            if waiting is None or summary.id in waiting
        ]
        basis = Freshness(caught_up=True, waiting_for=None, scope=snapshot.evidence())
    return Erasures(basis=basis, total=len(listed), next=None, erasures=listed)


def one_erasure(source: SnapshotSource, request_id: str) -> ErasureAnswer:
    if not _needs_snapshot(source):
        with asking(source.url, source.paths, source.policy, source.as_of) as ask:
            return ask(ErasureQuestion(id=request_id))
    with source.snapshot([request_id]) as snapshot:
        erasure = read_erasure(snapshot, request_id)
        basis = Freshness(caught_up=True, waiting_for=None, scope=snapshot.evidence())
        return ErasureAnswer(
            **dict(erasure), basis=basis, overdue=erasure.is_overdue(snapshot.manifest.as_of), limits=list(LIMITS)
        )
