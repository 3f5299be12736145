import os

import pytest

from lineagewatch.common.errors import UserError
from lineagewatch.kafka.connection import Connection
from lineagewatch.service.settings import Settings, load_settings


@pytest.fixture
def load(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("LINEAGEWATCH_"):
            monkeypatch.delenv(name)

    def load(text="brokers: kafka", env=None, model=Settings, **flags):
        for name, value in (env or {}).items():
            monkeypatch.setenv(f"LINEAGEWATCH_{name}", str(value))
        (tmp_path / "settings.yaml").write_text(text)
        return load_settings(model, tmp_path / "settings.yaml", **flags)

    return load


def test_a_flag_beats_a_variable_which_beats_the_file(load):
    settings = load(
        "brokers: [a, 'b:1']\ntopic_prefix: file\nlineage_topic: file\nrole: ingest",
        {"TOPIC_PREFIX": "env", "LINEAGE_TOPIC": "env", "ROLE": ""},
        lineage_topic="flag",
        role=None,
    )
    assert (settings.brokers, settings.role) == ("a:9092,b:1", "ingest")
    assert (settings.facts_topic, settings.lineage_topic) == ("env.facts", "flag")


@pytest.mark.parametrize("value", ["http://a:9093, http://b:9093", '["http://a:9093", "http://b:9093"]'])
def test_a_list_in_a_variable_has_commas_or_is_json(load, value):
    assert load(env={"ALERTMANAGER": value}).alertmanager == ["http://a:9093", "http://b:9093"]


def test_any_secret_may_be_in_a_file(load, tmp_path):
    (secret := tmp_path / "secret").write_text("https://hooks.example.com/abc\n")
    settings = load(f"brokers: k\ntoken_file: {secret}\nslack_url: https://old.example.com", {"SLACK_URL_FILE": secret})
    assert settings.token.get_secret_value() == settings.slack_url.get_secret_value() == secret.read_text().strip()
    assert "hooks.example" not in repr(settings)


def test_a_command_that_only_connects_ignores_the_servers_settings(load):
    assert load("brokers: k\nlisten: 0.0.0.0:80\ntoken_file: /nowhere", model=Connection).brokers == "k:9092"


@pytest.mark.parametrize(
    ("text", "env", "message"),
    [
        ("", {}, "give --brokers, or set LINEAGEWATCH_BROKERS"),
        ("brokers: kafka://s3cret@host", {}, "settings.yaml: brokers: expected HOST:PORT"),
        ("brokres: k", {}, "unknown setting 'brokres'; did you mean 'brokers'?"),
        ("brokers: k\nsasl_password: 's3cret", {}, "settings.yaml, line 2: not valid YAML"),
        ("brokers:\xa0k\nrole: all", {}, "no-break spaces"),
        ("- brokers", {}, "expected `key: value` lines"),
        ("brokers: k\nsasl_password: s3cret", {}, "SASL needs all of"),
        ("brokers: k\ntoken: s3cret\ntoken_file: x", {}, "both token and token_file"),
        ("brokers: k", {"TOKEN_FILE": "/nowhere"}, "token_file: cannot read /nowhere"),
        ("brokers: k", {"SLACK_URL": "s3cret"}, "LINEAGEWATCH_SLACK_URL: expected a URL"),
        ("brokers: k", {"RECEIVERS": "[s3cret"}, "not valid JSON"),
        ("brokers: k", {"TOPIC_PREFIX": "a b"}, "LINEAGEWATCH_TOPIC_PREFIX: use only letters"),
        ("brokers: k\nlineage_topic: lineagewatch.facts", {}, "one of the topics that Lineagewatch writes"),
    ],
)
def test_a_mistake_names_its_place_and_no_value(load, text, env, message):
    with pytest.raises(UserError) as raised:
        load(text, env)
    assert message in str(raised.value)
    assert "s3cret" not in str(raised.value)
