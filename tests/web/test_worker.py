import pytest

from lineagewatch.alerts.history import next_change
from lineagewatch.check import StateCopy
from lineagewatch.common.errors import UserError
from lineagewatch.common.times import to_datetime
from lineagewatch.policy.model import Policy
from lineagewatch.reports import ReportName, build_report
from lineagewatch.reports.snapshot.read import open_snapshot
from lineagewatch.reports.words import Language
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.store import Store
from lineagewatch.web import worker
from lineagewatch.web.api import exports
from tests.reports import shop
from tests.requests.test_hindsight import DAY, EVENTS, LATE, ON_TIME, VOID
from tests.support.events import facts_of, judged, micros
from tests.web.support import StillMonitor


def test_a_monitor_refuses_a_pdf_that_would_take_its_memory(tmp_path, monkeypatch):
    with Store(tmp_path / "store") as store:
        apply_facts(store, facts_of(shop.events()))
    state = StateCopy(policy=Policy(), now=micros(99), offset=0, as_of=None, store=tmp_path / "store", facts=None)
    task = worker.ReportTask(name="art30", form="pdf", language="en", subject=None)
    order = worker.Job(state=state, waiting_for=None, history=None, task=task, out=tmp_path / "a.pdf")
    monkeypatch.setattr(worker, "_LARGEST_PDF", 10)

    with pytest.raises(UserError, match="make it with `lineagewatch export`"):
        worker._work(order)
    assert not order.out.exists()


def test_each_report_is_the_one_that_the_whole_history_gives(tmp_path, monkeypatch, exports_in_process):
    monkeypatch.setattr("lineagewatch.reports.snapshot.write.wall_clock", lambda: micros(LATE + 1))
    with judged([*EVENTS, *ON_TIME], now=26 * DAY) as engine:
        fired = StillMonitor(engine).changes
    with judged([]) as engine:  # A void must be known before the events that it covers.
        engine.apply([VOID])
        engine.apply(facts_of([*EVENTS, *ON_TIME]))
        engine.evaluate(micros(LATE + 1))
        monitor = StillMonitor(engine)
        monitor.changes = [*fired, *(next_change(one, None, to_datetime(micros(LATE))) for one in fired)]
        (path := tmp_path / "whole.duckdb").write_bytes(
            exports._made(monitor, worker.SnapshotTask(erasures=[], facts=False))
        )
        subjects = {ReportName.DOSSIER: ["FINE", "R"], ReportName.PROVENANCE: ["wh/people"]}
        with open_snapshot(path) as whole:
            assert all(whole.values("SELECT comment FROM duckdb_tables()"))
            assert whole.alert_ends() == {"R": to_datetime(micros(LATE))}
            for name in ReportName:
                for subject in subjects.get(name, [None]):
                    expected = worker.render(build_report(name, whole, Language.EN, subject), worker.ReportFormat.JSON)
                    assert exports.report_as_json(monitor, name, subject) == expected
