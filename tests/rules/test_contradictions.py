"""A personal column that is copied into a dataset which says that it is not personal."""

import pytest
import yaml

from lineagewatch.engine import ActiveAlerts
from lineagewatch.events.facts import Commit, DatasetFact, Inspection, Mention
from lineagewatch.queries.policy.draft import DraftQuestion
from tests.support.events import dataset, dataset_event, erase, facts_of, judged, micros, run
from tests.support.facets import lineage, source

HARMLESS = {"pii": "false"}


def tagged(start=0, key="pii", value="true", column="Email"):
    (event,) = dataset_event(start, "src")
    tags = [{"key": key, "value": value, "field": column}, {"key": "subject_type", "value": "customer"}]
    event["dataset"]["facets"]["tags"] = {"tags": tags}
    return [event]


def copy(start, target, origin="src", column="email", how="copy", tags=HARMLESS, lifecycle="OVERWRITE", **facets):
    mode = {"lifecycle": lifecycle} if lifecycle else {"dbt": "incremental"}
    output = dataset(target, tags=tags, columnLineage=lineage(contact=[source(origin, column, how)]), **mode)
    return run(f"build-{target}", start, [origin], [output], **facets)


def contradicted(events, policy=None):
    with judged(events, policy) as engine:
        return sorted(found.subject for found in engine.findings.values() if found.reason == "contradicted")


def alert_of(engine, subject):
    return next(alert for alert in ActiveAlerts(engine).alerts() if alert.subject == subject)


@pytest.mark.parametrize(
    ("column", "how", "fires"),
    [("email", "copy", True), ("EMAIL.domain", "copy", True), ("email", "mask", False), ("country", "copy", False)],
)
def test_only_an_unmasked_copy_of_the_personal_column_counts(column, how, fires):
    assert bool(contradicted(tagged() + copy(1, "a", column=column, how=how))) == fires


@pytest.mark.parametrize(
    ("later", "fires"),
    [(copy(3, "c", "b", "contact"), "wh/c"), (dataset_event(3, "b", tags=HARMLESS), "wh/b")],
)
def test_a_column_is_followed_through_personal_tables_once_it_matters_below_them(later, fires):
    personal = {"subject_type": "customer"}
    with judged(tagged() + copy(1, "a", tags=personal) + copy(2, "b", "a", "contact", tags=personal)) as engine:
        assert not engine.personal_columns.arrived
        engine.apply(facts_of(later))
        engine.evaluate(engine.now)
        assert [found.subject for found in engine.findings.values() if found.reason == "contradicted"] == [fires]


def test_a_tag_on_the_whole_source_names_no_column():
    assert contradicted(dataset_event(0, "src", tags={"pii": "true"}) + copy(1, "a")) == []


def test_the_alert_gives_the_trail_over_several_steps_and_its_fix_mends_it():
    events = tagged() + copy(1, "a", tags=None) + copy(2, "b", "a", "contact")
    with judged(events) as engine:
        alert = alert_of(engine, "wh/b")
    assert "wh/src.Email → wh/a.contact → wh/b.contact" in alert.summary
    assert (alert.reason, alert.evidence.job) == ("contradicted", "etl/build-b")
    assert contradicted(events, yaml.safe_load(alert.fix)) == []


@pytest.mark.parametrize(
    ("later", "stays"),
    [
        ({"lifecycle": None}, True),
        ({"jobType": {"processingType": "BATCH", "integration": "SPARK"}}, True),
        ({"state": "FAIL"}, True),
        ({}, False),
    ],
    ids=["append", "doubted overwrite", "failed overwrite", "overwrite"],
)
def test_what_an_earlier_version_copied_stays_until_a_certain_replace(later, stays):
    assert bool(contradicted(tagged() + copy(1, "a") + copy(5, "a", how="mask", **later))) == stays


def test_a_copy_of_a_copy_outlives_the_mending_of_the_first():
    events = tagged() + copy(1, "a") + copy(2, "b", "a", "contact") + copy(5, "a", how="mask")
    assert contradicted(events) == ["wh/b"]
    assert contradicted(events + copy(6, "b", "a", "contact")) == []
    with judged(events + erase("R", 10, "src")) as engine:
        assert {found.dataset: found.state for found in engine.peek().erasures.report("R").datasets}["wh/b"] == "stale"


def test_only_a_tag_on_the_column_takes_it_back():
    events = tagged() + copy(1, "a")
    assert contradicted(events + dataset_event(3, "src", tags={"subject_type": "customer"})) == ["wh/a"]
    assert contradicted(events + tagged(3, value="false")) == []


def test_a_teams_own_tag_counts_through_the_mapping_and_declassified_ends_it():
    events = tagged(key="gdpr", value="contact") + copy(1, "a")
    mapping = {"mapping": {"gdpr": "data_category"}}
    assert (contradicted(events), contradicted(events, mapping)) == ([], ["wh/a"])
    assert contradicted(events, mapping | {"datasets": {"wh/a": {"declassified": "only the domain"}}}) == []


def test_a_late_tag_reopens_an_exempt_copy_and_asks_its_job_for_a_purpose():
    with judged(copy(1, "a") + erase("R", 10, "src")) as engine:
        assert engine.peek().erasures.report("R").status == "complete"
        engine.apply(facts_of(tagged()))
        engine.evaluate(micros(100))
        assert {("unpropagated_erasure", "R"), ("dropped_purpose", "etl/build-a")} <= engine.findings.keys()


def test_alert_and_draft_suggest_tags_that_classify_nothing_yet():
    with judged(tagged(key="data_category", value="contact") + copy(1, "a", tags=None)) as engine:
        alert, draft = alert_of(engine, "wh/a"), DraftQuestion().answer(engine.view()).draft
        assert not engine.profiles["wh/a"].personal
    tags = 'tags: {data_category: "contact", subject_type: "customer"}'
    assert alert.reason == "never_classified" and tags in alert.fix and f"    # {tags}" in draft
    assert all("wh/src.Email → wh/a.contact" in text for text in (alert.summary, draft))
    assert yaml.safe_load(draft)["datasets"] == {"wh/a": None}


def renamed(start, former, name, reads=(), tags=HARMLESS):
    change = {"lifecycleStateChange": "RENAME", "previousIdentifier": {"namespace": "wh", "name": former}}
    return run(f"rename-{name}", start, reads, [dataset(name, tags=tags, lifecycleStateChange=change)])


def test_a_renamed_copy_keeps_its_trail_and_stays_in_erasures():
    events = tagged() + copy(1, "a") + renamed(2, "a", "b") + copy(3, "c", "b", "contact")
    assert contradicted(events) == ["wh/b", "wh/c"]
    with judged(events + erase("R", 10, "src")) as engine:
        assert "wh/src.Email → wh/a.contact → wh/b.contact" in alert_of(engine, "wh/b").summary
        assert {found.dataset: found.state for found in engine.peek().erasures.report("R").datasets}["wh/b"] == "stale"


def test_a_rename_carries_only_the_renamed_table_until_a_clean_one_takes_its_place():
    assert contradicted(tagged() + renamed(2, "other", "b", reads=["src"])) == []
    events = tagged() + copy(1, "new") + renamed(2, "new", "b")
    assert contradicted(events + copy(3, "new", how="mask")) == ["wh/b"]
    assert contradicted(events + copy(3, "new", how="mask") + renamed(4, "new", "b")) == []


def test_a_clone_that_an_inspection_shows_carries_the_personal_columns():
    clone = Commit(version="0", time=micros(2), kind="cloned", source="wh/src")
    seen = DatasetFact(time=micros(3), dataset=Mention("wh/a"), inspection=Inspection(format="delta", commits=(clone,)))
    with judged(tagged() + dataset_event(1, "a", tags=HARMLESS), commands=[seen]) as engine:
        assert alert_of(engine, "wh/a").reason == "contradicted"
