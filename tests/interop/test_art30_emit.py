import sys

import pytest

from tests.producers.support import Report, run
from tests.support.programs import require

pytestmark = pytest.mark.interop


def art30(job, basis, reads, writes):
    tags = [word for name in {reads, writes} for word in ("--tag", f"newsletter/{name}:data_category=contact")]
    declared = ["--job", f"newsletter/{job}", "--purpose", "newsletter", "--legal-basis", basis]
    datasets = ["--reads", f"newsletter/{reads}", "--writes", f"newsletter/{writes}"]
    run("art30-emit", *declared, *datasets, *tags, "--", "true")


def test_art30_emit_needs_only_the_policy_for_write_mode_and_erasure(follow, topic, monkeypatch):
    if sys.version_info >= (3, 12):
        follow("art30")
    else:
        require("python3.12")
        monkeypatch.setenv("PYENV_VERSION", "3.12")
        follow("art30", "python3.12")

    art30("export", "consent", "subscribers", "mailing")
    assert Report(topic.events()).alerts == set()

    art30("erase", "legal-obligation", "subscribers", "subscribers")
    erasure = topic.events()[-1]["run"]["runId"]
    assert Report(topic.events(), "policy.yaml").verdicts(erasure) == {
        "subscribers": "cleared",
        "mailing": "stale",
    }

    art30("export", "consent", "subscribers", "mailing")
    assert Report(topic.events(), "policy.yaml").verdicts(erasure)["mailing"] == "cleared"
