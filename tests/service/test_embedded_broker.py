from lineagewatch.demo.process import embedded_broker
from tests.support.estate import Estate
from tests.support.events import dataset_event
from tests.support.monitor import Monitor
from tests.support.programs import wait_for


def test_the_service_runs_on_the_mock_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("BROKER_URL", "amqp://127.0.0.1")  # Faust would read it.
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    with embedded_broker() as broker, Monitor(Estate(broker.brokers, embedded_broker=True), tmp_path) as monitor:
        monitor.send(dataset_event(0, "table")).history()
        monitor.send(dataset_event(1, "table", tags={"pii": "false"}))
        assert [change["change"] for change in monitor.history()] == ["fired", "resolved"]
        page = f"/alerts/{monitor.history()[0]['fingerprint']}"
        wait_for(lambda: "<dt>Resolved</dt><dd><time" in monitor.get(page).text, "the page to say when")
        assert monitor.stop() == 0
    assert not list((tmp_path / "cwd").iterdir())
