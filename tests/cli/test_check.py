import gzip
import json
import subprocess

from tests.support.events import dataset, erase, rebuild, run, write_events
from tests.support.programs import LINEAGEWATCH, corpus

CLEAN = run("j", 1, writes=[dataset("a", tags={"subject_type": "none"})])


def check(*arguments, **options):
    return subprocess.run([LINEAGEWATCH, "check", *map(str, arguments)], capture_output=True, **options)


def result_of(*arguments, **options):
    return json.loads(check(*arguments, "--format", "json", **options).stdout)


def test_a_clean_file_exits_0_also_gzipped_on_standard_input(tmp_path):
    content = write_events(tmp_path / "events", CLEAN).read_bytes()
    done = check("-", input=gzip.compress(content))
    assert (done.returncode, b"2 accepted, 0 rejected" in done.stdout) == (0, True)


def test_the_text_shows_names_as_they_are_and_the_rejects_beside_the_verdicts(tmp_path):
    path = write_events(
        tmp_path / "events", [*rebuild("[bold]a", 1, "src"), *erase("R1", 10, "src"), {"eventTime": "soon"}]
    )
    done = check(path, text=True)
    assert done.returncode == 1
    for words in ("wh/[bold]a: not written since", f"{path}, line 5: eventTime: 'soon'", "4 accepted, 1 rejected"):
        assert words in done.stdout


def test_now_leaves_out_later_events_and_rejects_none(tmp_path):
    path = write_events(tmp_path / "events", [*CLEAN, *rebuild("b", 30, "a")])
    result = result_of(path, "--now", "2026-03-03")
    assert result["alerts"] == [] and {"accepted": 2, "rejected": 0, "left_out": 2}.items() <= result["events"].items()


def test_what_stops_it_exits_2_with_one_sentence(command, tmp_path):
    good = write_events(tmp_path / "good", CLEAN)
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad").write_text("{}")
    for arguments, words in [
        ([good, tmp_path / "empty"], "empty holds no usable OpenLineage event"),
        ([tmp_path / "bad"], "line 1: eventTime: missing"),
        ([tmp_path / "absent"], "absent does not exist"),
        ([good, "--now", "noon"], "--now: 'noon' is not a time"),
        ([good, "--policy", tmp_path / "absent"], "cannot read the policy"),
    ]:
        code, output, errors = command("check", *arguments)
        assert (code, output, errors.count("\n")) == (2, "", 1) and words in errors


def test_every_event_of_real_emitters_is_accepted_with_all_its_facets():
    lines = sum(len(file.read_text().splitlines()) for file in corpus().rglob("*.ndjson"))
    events = result_of(corpus())["events"]
    assert (events["accepted"], events["rejected"], events["skipped_facets"]) == (lines, 0, {})


def test_an_erasure_in_a_three_week_estate(tmp_path):
    (tmp_path / "policy").write_text("erasure: {jobs: [acme.crm/subject-erasure]}")
    (erasure,) = result_of(corpus("acme-demo"), "--policy", tmp_path / "policy")["erasures"]
    assert {one["dataset"].partition("/")[2]: one["state"] for one in erasure["datasets"]} == {
        "crm_raw.contacts": "cleared",
        "crm_curated.customers": "unverified",
        "billing_curated.invoices": "unverified",
        "billing_curated.dunning_cases": "stale",
    }
