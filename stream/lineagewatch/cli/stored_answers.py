"""Answers the questions about erasures from a snapshot's tables, as the release that wrote it judged them."""

from collections.abc import Callable
from typing import Any

from lineagewatch.common.text import containing
from lineagewatch.queries.erasures import (
    ErasureAnswer,
    ErasureQuestion,
    Erasures,
    ErasuresQuestion,
    ListedErasure,
    RunsWithoutDatasets,
)
from lineagewatch.queries.question import Answer
from lineagewatch.reports.requests import read_entries, waiting_in
from lineagewatch.reports.snapshot.read import Snapshot, read_erasure
from lineagewatch.rules.erasure.model import LIMITS
from lineagewatch.view import Basis


def _shared(snapshot: Snapshot) -> dict[str, Any]:
    waiting_for = snapshot.waiting_for()
    basis = Basis(caught_up=waiting_for is None, waiting_for=waiting_for, scope=snapshot.evidence())
    return {"basis": basis, "runs_without_datasets": RunsWithoutDatasets.of(snapshot.runs_without_datasets())}


def _all(question: ErasuresQuestion, snapshot: Snapshot) -> Erasures:
    entries = {
        entry.id: entry
        for entry in read_entries(snapshot)
        if question.status in (None, entry.status) and question.kind in (None, entry.kind)
    }
    ids = entries.keys() & waiting_in(snapshot, question.waiting_for) if question.waiting_for else entries.keys()
    found = [entries[request_id] for request_id in containing(ids, question.q)]
    page, cursor = question.page(found, lambda entry: question.place(entry.id, entry.deadline, entry.status))
    listed = [
        ListedErasure(**dict(entry), overdue=entry.outcome == "overdue", reservations=entry.reservations)
        for entry in page
    ]
    return Erasures(total=len(found), next=cursor, erasures=listed, **_shared(snapshot))


def _one(question: ErasureQuestion, snapshot: Snapshot) -> ErasureAnswer:
    erasure = read_erasure(snapshot, question.id)
    return ErasureAnswer(
        **dict(erasure),
        overdue=erasure.is_overdue(snapshot.manifest.as_of),
        completion=snapshot.completion(erasure),
        limits=list(LIMITS),
        **_shared(snapshot),
    )


STORED_ANSWERS: dict[type, Callable[[Any, Snapshot], Answer]] = {ErasuresQuestion: _all, ErasureQuestion: _one}
