import os
import re
from pathlib import Path

from tests.producers.support import EMIT, Report, run
from tests.support.programs import ROOT


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/tasks/emit-from-code.md").read_text(), re.DOTALL)


def test_the_python_examples_send_what_the_monitor_understands(sent):
    for example in examples("python"):
        exec(example, {})
    assert Report(sent()).verdicts("DSR-1042") == {
        "crm.customers": "cleared",
        "crm.tickets": "cleared",
        # The first example makes these personal, with nothing personal above them, so they are sources too.
        "fraud.scores": "unverified",
        "cases.csv": "unverified",
    }


def test_the_shell_examples_send_what_the_monitor_understands(sent, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(EMIT).parent), prepend=os.pathsep)
    for script in (Path("export.sh"), Path("erase.sh")):
        script.write_text("#!/bin/sh\n")
        script.chmod(0o700)
    Path("batch.csv").write_text("request_id\nDSR-1043\n")
    example = "".join(each for each in examples("sh") if each.startswith("lineagewatch-emit"))
    run("sh", "-ec", example.replace("lineagewatch-emit flush", ""))  # the file transport has no spool
    report = Report(sent())
    assert ("unclassified_dataset", "warehouse/billing.invoices") in report.alerts
    for request in ("DSR-1042", "DSR-1043"):
        assert report.verdicts(request) == {
            "crm.customers": "cleared",
            "crm.tickets": "cleared",
            "invoices.csv": "unverified",  # a source that the examples do not erase
        }
