from lineagewatch.service.metrics import Metrics
from tests.support.events import judged, run
from tests.web.support import StillMonitor


def test_a_replica_reports_no_alerts_until_it_has_caught_up_and_then_goes_on_while_it_lags():
    warnings = b'lineagewatch_alerts{kind="unclassified_dataset",severity="warning"} 1.0'
    with judged(run("load", 0, writes=["orders"])) as engine:
        monitor = StillMonitor(engine)
        metrics, monitor.waiting_for = Metrics(monitor), "reading the facts"
        assert b"lineagewatch_ready 0.0" in metrics.render()
        assert b"lineagewatch_alerts" not in metrics.render()
        monitor.waiting_for = None
        assert warnings in metrics.render()
        monitor.waiting_for = "ingest is behind"
        assert warnings in metrics.render()
        assert b"nearest_deadline" not in metrics.render()
