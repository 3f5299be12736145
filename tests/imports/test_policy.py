"""How imports, the mapping and the vocabulary work together with the policy's own lines."""

import pytest

from lineagewatch.policy.load import PolicyError, load_policy
from lineagewatch.service.policy_file import PolicyFile
from tests.imports.support import dbt_policy, loaded, node, sample, write_policy
from tests.support.clock import ManualClock
from tests.support.events import dataset, judged, run

CSV = [{"path": "tags.csv", "namespace": "wh"}]
ONTOLOGY = {"_comment": ["by governance"], "sensitivity": ["low", "high"]}
TERMS = "name: v\nterms:\n  sensitivity: {closed: true, values: {low: , high: }}\n  purpose: {values: {}}\n"


def test_imported_values_silence_the_alerts_and_show_their_file(tmp_path):
    meta = {"subject_type": "customer", "purpose": "support", "legal_basis": "contract", "owner": "team-crm"}
    policy = load_policy(dbt_policy(tmp_path, node("mart", meta=meta), jobs={"*": {"purpose": "billing"}}))
    with judged(run("prod/model.shop.mart", 0, writes=["mart"]), policy) as engine:
        assert not engine.findings
        assert engine.profiles.tag_files("wh/mart") == {("subject_type", "customer", ""): "manifest.json"}
        assert engine.profiles.owner_file("wh/mart") == "manifest.json"
        index, job = engine.policy_index, "prod/model.shop.mart"
        assert (index.job(job).purpose, index.file_of(job, "purpose")) == ("billing", None)
        assert (index.job(job).legal_basis, index.file_of(job, "legal_basis")) == ("contract", "manifest.json")


def test_the_policy_wins_and_then_the_first_file_but_no_file_hides_personal_data(tmp_path):
    files = {
        "a.csv": "table,pii,residency\nown,true,us\nboth,false,eu\n",
        "b.csv": "table,pii,residency\nboth,true,us\n",
    }
    own = {"wh/own": {"tags": {"subject_type": "none", "residency": "ch"}}}
    policy = loaded(tmp_path, files, imports=[{"path": "*.csv", "namespace": "wh"}], datasets=own)
    with judged(run("load", 0, ["own"], ["both"]), policy) as engine:
        assert engine.profiles["wh/own"].asserted_tags == (("subject_type", "none", ""), ("residency", "ch", ""))
        assert engine.profiles["wh/both"].personal
        assert [tag.value for tag in engine.profiles["wh/both"].asserted_tags if tag.key == "residency"] == ["eu"]


@pytest.mark.parametrize(
    ("tags", "personal", "classified"),
    [
        ({"Contains_PII": "yes"}, True, True),
        ({"contains_pii": "no"}, False, True),
        ({"PII.Sensitive": "true"}, True, True),
        ({"PII.Sensitive": "false"}, False, False),
        ({"class": "C3"}, True, True),
        ({"class": "C1"}, False, False),
    ],
)
def test_the_mapping_reads_the_tags_of_events(tmp_path, tags, personal, classified):
    mapping = {"contains_pii": "pii", "PII.Sensitive": {"pii": True}, "class=c3": {"subject_type": "customer"}}
    events = run("load", 0, [dataset("read", tags=tags)], [dataset("written", tags=tags)])
    with judged(events, loaded(tmp_path, mapping=mapping)) as engine:
        for profile in (engine.profiles["wh/read"], engine.profiles["wh/written"]):
            assert (profile.personal, profile.classified_by == "emitted") == (personal, classified)


def test_a_promise_of_freshness_makes_a_job_expected(tmp_path):
    policy = loaded(tmp_path, imports=[sample("scoring.yml"), sample("totals.yml")])
    with judged(run("cordata.risk/risk-scores", 0), policy, now=30) as engine:
        silent = {name: finding.reason for (kind, name), finding in engine.findings.items() if kind == "silent_job"}
    assert silent == {"cordata.risk/risk-scores": "overdue", "cordata.ledger/daily-totals": "never_seen"}


@pytest.mark.parametrize(("name", "content"), [("v.json", ONTOLOGY), ("v.yaml", TERMS)])
def test_the_vocabulary_refuses_unknown_values(tmp_path, name, content):
    files = {name: content, "tags.csv": "table,column,sensitivity\nt,email,hihg\n"}
    with pytest.raises(PolicyError, match=r"tags.csv: wh/t, column email: 'hihg' is no sensitivity .* mean 'high'"):
        loaded(tmp_path, files, imports=CSV, vocabulary=name)
    mended = {"imports": CSV, "vocabulary": name, "mapping": {"sensitivity=hihg": {"sensitivity": "high"}}}
    assert loaded(tmp_path, files, **mended).declared.datasets[0].tags == (("sensitivity", "high", "email"),)
    with pytest.raises(PolicyError, match=r"policy.yaml, line 4: 'top' is no sensitivity"):
        loaded(tmp_path, files, datasets={"*": {"tags": {"sensitivity": "top"}}}, **mended)


def test_a_policy_without_imports_loads_whatever_its_vocabulary_names(tmp_path):
    assert loaded(tmp_path, vocabulary="elsewhere.yaml").vocabulary == "elsewhere.yaml"


def test_a_file_cannot_state_declarations_itself(tmp_path):
    with pytest.raises(PolicyError, match="line 1: unknown key 'declared'"):
        loaded(tmp_path, declared={})


def test_a_monitor_follows_imported_files_and_keeps_the_last_good_ones(tmp_path):
    clock = ManualClock()
    imports = [{"path": "*.csv", "namespace": "wh"}, sample("scoring.yml")]
    file = PolicyFile(write_policy(tmp_path, {"a.csv": "table,pii\na,true\n"}, imports=imports), clock)

    def after_writing(name, text):
        (tmp_path / name).write_text(text)
        changes = []
        for _ in range(3):
            clock.advance(1)
            changes.append(file.reload())
        return any(changes), [table.name for table in file.policy.declared.datasets[:-1]]

    assert after_writing("b.csv", "table,pii\nb,true\n") == (True, ["wh/a", "wh/b"])
    assert after_writing("b.csv", "table;pii\nb;true\n\n") == (False, ["wh/a", "wh/b"])
    assert after_writing("b.csv", "") == (False, ["wh/a", "wh/b"])
    assert "b.csv has no heading" in file.error
    assert after_writing("b.csv", "table,pii\nc,true\n") == (True, ["wh/a", "wh/c"])
    assert file.error is None
