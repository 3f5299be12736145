import json

import pytest

from lineagewatch.common.errors import UserError
from lineagewatch.events.facts import ErasureCommand, PolicyChange
from lineagewatch.policy.model import Policy
from lineagewatch.reports.breach.report import build
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.reports.words import Language
from tests.reports.support import brief, command, reasons, snapshot_of
from tests.support.events import append, at, dataset_event, erase, micros, rebuild, run
from tests.web.support import site

CUSTOMER = {"subject_type": "customer", "data_category": "contact"}
NOW = {"datasets": {"wh/mart": {"owner": "team:new", "tags": {"special_category": "religion"}}}}


def recorded(hours, policy):
    return PolicyChange(micros(hours), Policy.model_validate(policy).model_dump_json(exclude_defaults=True))


def received(request, hours, recorded_at=None, **more):
    time = micros(recorded_at or hours)
    return ErasureCommand(time, "open", request, "ada", "ticket", requested_at=micros(hours), **more)


def owned_by(owner):
    return {"datasets": {"wh/mart": {"owner": owner}}}


# The period is from hour 24 to hour 48. `mart` is rebuilt from `people` at 1, 12, 30 and 60.
EVENTS = [
    *dataset_event(0, "people", tags=CUSTOMER),
    *dataset_event(0, "mart", tags=CUSTOMER),
    *dataset_event(26, "mart", tags=CUSTOMER | {"special_category": "health"}),
    *dataset_event(27, "mart", tags=CUSTOMER),
    *(event for hour in (1, 12, 30) for event in rebuild("mart", hour, "people", purpose=("billing", "contract"))),
    *rebuild("mart", 60, "people", purpose=("advertising", "consent")),
    *run("peek", 33, ["mart"], purpose=("profiling", "consent")),
    *run("peek", 34, ["mart"], purpose=("audit", "legal-obligation")),
    *append("old-export", 2, "mart"),
    *append("too-early", 25, "export"),
    *append("export", 35, "mart"),
    *append("mail", 70, "export"),
    *run("crash", 36, ["mart"], ["half"], state="FAIL"),
    *erase("done-before", 10, "people"),
    *erase("cleared-within", 20, "people"),
    *erase("open-at-the-end", 40, "people"),
    *erase("erased-later", 55, "people"),
    *erase("asked-later", 56, "people"),
    *erase("told-later", 57, "people"),
    *dataset_event(0, "staff", tags={"subject_type": "employee"}),
    *erase("elsewhere", 25, "staff"),
    *erase("source-missed", 47, "notes"),
    *erase("mistake", 21, "people"),
]
COMMANDS = [
    recorded(0, owned_by("team:old")),
    recorded(28, owned_by("team:between")),
    recorded(29, owned_by("team:old")),
    recorded(50, NOW),
    received("erased-later", 45),
    received("told-later", 46, recorded_at=58),
    received("waiting", 30),
    received("access", 30, kind="access"),
    ErasureCommand(micros(22), "withdraw", "mistake", "ada", "a test"),
]


@pytest.fixture(scope="module")
def estate():
    with snapshot_of(EVENTS, NOW, 100, COMMANDS, with_facts=True) as snapshot:
        yield snapshot


@pytest.fixture(scope="module")
def report(estate):
    return build(estate, Language.DE, ["wh/mart"], ("2026-03-03", "2026-03-03"))


@pytest.fixture(scope="module")
def breach(report):
    return report.data.model_dump(mode="json")


def test_the_dataset_is_described_by_the_facts_and_the_policies_of_the_period(breach):
    [mart] = breach["datasets"]
    assert (breach["start"], breach["end"]) == (at(24), "2026-03-03T23:59:59.999999Z")
    assert brief(mart["subjects"] + mart["special_categories"]) == ["customer/emitted", "health/emitted"]
    assert brief(mart["owners"]) == ["team:old/asserted", "team:between/asserted"]
    assert brief(mart["stated_later"]) == ["religion/asserted"]
    assert breach["without_policy"] == [] and reasons(breach)["asserted_classification"] == ["wh/mart"]


def test_the_purposes_are_those_of_the_period(breach):
    purposes = {use["name"]: (sorted(brief(use["purposes"])), use["runs"]) for use in breach["uses"]}
    assert purposes["etl/build-mart"] == (["billing/emitted"], 1)
    assert purposes["etl/peek"] == (["audit/emitted", "profiling/emitted"], 2)


def test_copies_are_followed_forwards_in_time(breach):
    assert [(copy["dataset"], copy["source"], copy["since"], copy["completed"]) for copy in breach["copies"]] == [
        ("wh/export", "wh/mart", at(35), True),
        ("wh/half", "wh/mart", at(36), False),
        ("wh/mail", "wh/export", at(70), True),
    ]


def test_a_request_is_listed_if_it_was_unfinished_at_any_moment(breach):
    assert {one["id"]: (one["dataset"], one["standing"], one["known_then"]) for one in breach["unfinished"]} == {
        "cleared-within": ("wh/mart", "stale", True),
        "open-at-the-end": ("wh/mart", "stale", True),
        "erased-later": ("wh/mart", "stale", False),
        "told-later": ("wh/mart", "stale", False),
        "source-missed": ("wh/mart", "not_covered", True),
        "waiting": (None, "not_started", True),
    }


def test_data_that_came_only_after_the_period_is_not_listed(estate):
    breach = build(estate, Language.EN, ["wh/mail", "wh/old-export"], (at(24), at(25))).data
    assert {(one.id, one.dataset) for one in breach.unfinished} == {
        ("done-before", "wh/old-export"),
        ("cleared-within", "wh/old-export"),
    }
    assert "No event had named these by the end of the period" in breach.unknown[0] and "wh/mail" in breach.unknown[0]
    assert "not classified throughout the period" in breach.unknown[1]


def test_a_request_that_was_completed_years_ago_is_still_listed():
    events = [
        *rebuild("people", 0),
        *rebuild("mart", 1, "people"),
        *erase("R", 9, "people"),
        *rebuild("mart", 10, "people"),
    ]
    with snapshot_of(events, None, 3 * 365 * 24, [received("R", 2, recorded_at=8)], with_facts=True) as snapshot:
        [one] = build(snapshot, Language.EN, ["wh/mart"], (at(3), at(3))).data.unfinished
    assert (one.id, one.standing, one.status) == ("R", "stale", "complete")


def test_it_comes_in_every_format_and_in_german(report):
    assert all(render(report, form) for form in ReportFormat)
    text = " ".join(render(report, ReportFormat.TEXT).decode().split())
    assert "Art. 33 DSGVO" in text and "besondere Kategorien: health" in text and "Was nicht bekannt ist" in text


def test_the_command_and_the_api_give_the_same_findings(estate, exports_in_process):
    typed = ("export", "breach", "wh/mart", "wh/people", "--between", at(39), at(41), "--format", "json")
    printed = json.loads(command(*typed, "--from", estate.path).stdout)
    with site(EVENTS, NOW, COMMANDS) as client:
        asked = {"dataset": "wh/mart\r\nwh/people", "since": at(39), "until": at(41)}
        served = client.get("/api/v1/exports/breach", params=asked).json()
    assert served | {"scope": None} == printed | {"scope": None}
    assert [one["id"] for one in served["unfinished"]] == ["waiting", "open-at-the-end", "open-at-the-end"]


def test_it_says_what_it_does_not_know_of_the_period():
    with snapshot_of(rebuild("mart", 5, "people"), now=100, with_facts=True) as snapshot:
        unknown = " ".join(build(snapshot, Language.EN, ["wh/mart"], (at(0), at(200))).data.unknown)
    for doubt in ("Nothing is known of the period before", "No policy is on record", "was not over", "33(3)(a)"):
        assert doubt in unknown


@pytest.mark.parametrize(
    ("dataset", "between", "problem"),
    [
        ("wh/mart", (at(2), at(1)), "ends before it begins"),
        ("wh/mart", (at(200), at(201)), "nothing is known of later times"),
        ("wh/mart", ("yesterday", at(1)), "is not a time"),
        ("wh/marts", (at(1), at(2)), "Did you mean wh/mart"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(estate, dataset, between, problem):
    with pytest.raises(UserError, match=problem):
        build(estate, Language.EN, [dataset], between)


def test_a_backup_has_the_categories_of_all_that_it_backed_up():
    events = [
        *dataset_event(0, "people", tags=CUSTOMER | {"special_category": "health", "retention": "3y"}),
        *run("dump", 1, ["people"], ["dumps"]),
        *run("copy", 2, ["dumps"], ["tapes"]),
    ]
    policy = {"datasets": {"wh/dumps": {"backup": "35d"}, "wh/tapes": {"backup": "365d"}}}
    with snapshot_of(events, policy, 100, with_facts=True) as snapshot:
        (tapes,) = build(snapshot, Language.EN, ["wh/tapes"], ("2026-03-03", "2026-03-03")).data.datasets
    said = (*tapes.subjects, *tapes.data_categories, *tapes.special_categories)
    assert [one.value for one in said] == ["customer", "contact", "health"]
    assert "3y" not in [one.value for one in tapes.retention]
