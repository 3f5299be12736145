import sys

import pytest

from tests.producers.support import kafka, run, states
from tests.support.programs import ROOT

pytestmark = pytest.mark.interop


@pytest.mark.parametrize(
    "pins", [[], ["confluent-kafka==2.6.0", "openlineage-python==1.40.0"]], ids=["newest", "oldest"]
)
def test_the_emitter_installs_and_sends_without_the_monitor(topic, use_transport, pins):
    run(sys.executable, "-m", "venv", "alone")
    run("alone/bin/pip", "install", "--quiet", ROOT / "producers", *pins)
    installed = run("alone/bin/pip", "freeze").lower()
    assert not [name for name in ("faust", "rocksdict", "duckdb") if name in installed]

    use_transport(kafka(topic.brokers, topic.name))
    declared = ["--job", "cron/export", "--purpose", "audit", "--code-version", "1", "--writes", "wh/a"]
    run("alone/bin/lineagewatch-emit", "run", *declared, "--mode", "replace", "--", "true")
    run("alone/bin/lineagewatch-emit", "flush")
    assert states(topic.events()) == ["START", "COMPLETE"]
