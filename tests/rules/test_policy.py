import pytest

from lineagewatch.policy.load import PolicyError, load_policy, parse_policy
from lineagewatch.policy.patterns import PolicyIndex, escape_pattern


def index(text):
    return PolicyIndex(parse_policy(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grace: 1h\ndataset: {}", "line 2: unknown key 'dataset'; did you mean 'datasets'?"),
        ("datasets:\n  wh/a:\n    hold: x\n    write: append", "line 4: unknown key 'write'; did you mean 'writes'?"),
        ("erasure:\n  warnafter: 1h", "line 2: unknown key 'warnafter'; did you mean 'warn_after'?"),
        (
            "activities:\n  - name: a\n  - name: b\n    porpose: x",
            "line 4: unknown key 'porpose'; did you mean 'purpose'?",
        ),
        ("jobs:\n  a/b: {transfers: [{country: US, zzz: 1}]}", "line 2: unknown key 'zzz'; the keys here are country"),
        ("laws:\n  gdpr: {perod: 30 days}", "line 2: unknown key 'perod'; did you mean 'period'?"),
        ("letters:\n  de: {path: a, pth: b}", "line 2: unknown key 'pth'; did you mean 'path'?"),
        ("jobs:\n  a/b:\n    ignor:", "line 3: unknown key 'ignor'"),
        ("\ngrace: 15", "line 2: grace: '15' is not a duration"),
        (
            "datasets:\n  wh/a: {writes: merge}",
            "line 2: datasets.wh/a.writes: input should be 'append', 'replace' or 'view'",
        ),
        ("datasets:\n  wh/a: {tags: {pii: }}", "line 2: datasets.wh/a.tags.pii: a tag needs a value"),
        ("datasets:\n  wh/a: {}\n  wh/a: {}", "line 3: 'wh/a' is already given on line 2"),
        ("datasets:\n  */tmp/*: {ignore: true}", "put a pattern that starts with * in quotes"),
        ("datasets:\n\twh/a: {}", "line 2: not valid YAML"),
        ("- grace", "line 1: the policy: expected `key: value` lines"),
        ("grace: 1h\n\x00", "line 2: not valid YAML"),
        ("grace: " + "[" * 100_000, "line 1: not valid YAML"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_its_line(text, message):
    with pytest.raises(PolicyError) as error:
        parse_policy(text)
    assert message in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(tmp_path, encoding):
    (tmp_path / "policy.yaml").write_bytes("controller: Müller GmbH\r\ndatasets:\r\n".encode(encoding))
    assert load_policy(tmp_path / "policy.yaml").controller.name == "Müller GmbH"


def test_the_keys_of_a_qedro_file_load_and_its_bare_job_names_match():
    policy = index("""
        controller: {name: A, contact: b, dpo: c, representative: d}
        domains: fraud
        vocabulary: terms.yaml
        jobs: {"score-*": {purpose: p, legal_basis: any, domain: fraud, recipients: one, security_measures: [x]}}
    """)
    assert policy.job("acme.fraud/score-daily").recipients == ("one",)


def test_for_each_setting_the_first_match_wins():
    policy = index('datasets: {"wh/a*": {ignore: false}, wh/ab: {writes: view}, "*": {ignore: true, writes: append}}')
    assert (policy.dataset(["wh/ab"]).ignore, policy.dataset(["wh/ab"]).writes) == (False, "view")
    assert policy.dataset(["wh/c"]).ignore


@pytest.mark.parametrize(
    ("pattern", "name", "matches"),
    [
        ("S3A://Lake/ev/*", "s3://lake/ev/x", True),
        ("s3://lake/ev/day=*", "s3://lake/ev", True),
        ("s3://lake/EV*", "s3://lake/ev", False),
        ("postgres://DB/app.*", "postgres://db:5432/app.t", True),
        ("postgres://db/*", "postgres://db:5433/app.t", False),
        ("POSTGRES://*/app.t", "postgres://db:5433/app.t", True),
        ("postgres://*.prod/t", "postgres://db.prod:5432/t", True),
        ("file:///exports/*", "file://localhost/exports/a.csv", True),
        ('snowflake://acct/db."s".t', "snowflake://acct/DB.S.T", True),
        ("*/db.s.*", "snowflake://acct/DB.S.T", True),
        (escape_pattern("wh/a[1]*"), "wh/a[1]*", True),
        (escape_pattern("wh/a*"), "wh/ab", False),
    ],
)
def test_patterns_take_any_spelling(pattern, name, matches):
    assert bool(index(f"datasets: {{'{pattern}': {{hold: x}}}}").dataset([name]).hold) == matches


def test_the_digest_ignores_layout_and_not_order():
    def digest(text):
        return parse_policy(text).digest()

    assert digest("grace: 60m # an hour") == digest("{grace: 1h}") != digest("grace: 2h")
    assert digest("jobs: {a: {purpose: x}, b: {purpose: y}}") != digest("jobs: {b: {purpose: y}, a: {purpose: x}}")
