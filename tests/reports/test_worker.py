import pytest

from lineagewatch.common.errors import UserError
from lineagewatch.policy.model import Policy
from lineagewatch.reports import worker
from lineagewatch.reports.snapshot.cut import Cut
from lineagewatch.state.fold import fold
from lineagewatch.state.store import Store
from tests.reports import shop
from tests.support.events import facts_of, micros


def test_a_monitor_refuses_a_pdf_that_would_take_its_memory(tmp_path, monkeypatch):
    with Store(tmp_path / "store") as store:
        fold(store, facts_of(shop.events()))
    (history := tmp_path / "history").touch()
    wanted = worker.ReportRequest(name="art30", form="pdf", language="en", subject=None)
    order = worker.ExportJob(
        store=tmp_path / "store",
        policy=Policy(),
        cut=Cut(micros(99)),
        history=history,
        gaps=[],
        report=wanted,
        out=tmp_path / "a.pdf",
    )
    monkeypatch.setattr(worker, "_LARGEST_PDF", 10)

    with pytest.raises(UserError, match="make it with `lineagewatch export`"):
        worker._make(order)
    assert not order.out.exists()
