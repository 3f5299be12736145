from tests.reports.support import data, snapshot_of, text
from tests.support.events import rebuild, run

EVENTS = [
    *rebuild("a", 1, "src", purpose=("fraud", "contract")),
    *run("ads", 2, ["a"], ["b"], purpose=("ads", "consent")),
]
POLICY = {
    "enforce": ["residency", "retention"],
    "datasets": {
        "wh/src": {"tags": {"pii": "true", "residency": "eu"}, "purposes": ["fraud"]},
        "wh/b": {"tags": {"pii": "true", "residency": "us", "retention": "1d"}},
    },
}


def test_the_record_shows_each_activitys_limits_and_breaches():
    with snapshot_of(EVENTS, POLICY) as snapshot:
        activities, english = data("art30", snapshot)["activities"], text("art30", snapshot)
        german = text("art30", snapshot, None, "de")
    assert {job["name"]: [(limit["kind"], limit["breached"]) for limit in job["limits"]] for job in activities} == {
        "etl/build-a": [("purpose", False)],
        "etl/ads": [("purpose", True), ("residency", True), ("retention", True)],
    }
    assert "These jobs break a limit on their data: etl/ads." in english
    assert "only for fraud (set on wh/src)" in english
    assert "etl/ads uses data for ads that is only for fraud: wh/src → wh/a" in english
    assert "wh/b bewahrt Daten länger auf als 1d" in german
