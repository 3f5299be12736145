import os
import pty
import signal
import subprocess
import sys

import pytest

from lineagewatch_emit.cli import main
from tests.producers.support import EMIT, bare, states

RUN = [EMIT, "run", "--job", "cron/export"]


def test_the_command_keeps_its_arguments_and_streams(sent):
    options = "--purpose audit --legal-basis legal_obligation --reads wh/a wh/b --writes wh/c --mode append"
    tags = "--classify wh/c subject_type=customer iban:pii=true"
    command = ["sh", "-c", 'cat; echo "$@"', "sh", "--", "--job", "$HOME"]
    done = subprocess.run(
        [*RUN, *options.split(), *tags.split(), "--", *command], input="in\n", capture_output=True, text=True
    )

    assert (done.returncode, done.stdout, done.stderr) == (0, "in\n-- --job $HOME\n", "")
    assert states(sent()) == ["START", "COMPLETE"]
    end = bare(sent()[1])
    assert end["job"]["facets"]["processing"] == {"purpose": "audit", "legal_basis": "legal-obligation"}
    assert [read["name"] for read in end["inputs"]] == ["a", "b"]
    assert end["outputs"][0]["outputFacets"] == {"lineagewatch_write": {"mode": "append"}}
    assert end["outputs"][0]["facets"]["tags"]["tags"] == [
        {"key": "subject_type", "value": "customer", "source": "USER"},
        {"key": "pii", "value": "true", "source": "USER", "field": "iban"},
    ]


@pytest.mark.parametrize(
    ("command", "status"),
    [(["sh", "-c", "exit 42"], 42), (["./missing"], 127), (["sh", "-c", "kill -9 $$"], -signal.SIGKILL)],
)
def test_a_failing_command_ends_the_wrapper_the_same_way(sent, command, status):
    assert subprocess.run([*RUN, "--", *command]).returncode == status
    assert states(sent()) == ["START", "FAIL"]


@pytest.mark.parametrize(
    ("handler", "number", "status", "end"),
    [
        ("signal.SIG_DFL", signal.SIGTERM, -signal.SIGTERM, "FAIL"),
        ("lambda *_: sys.exit(0)", signal.SIGINT, 0, "FAIL"),
        ("lambda *_: sys.exit(0)", signal.SIGUSR1, 0, "COMPLETE"),
    ],
)
def test_a_signal_reaches_the_command_and_a_stopped_run_never_completes(sent, handler, number, status, end):
    script = f"import signal, sys; signal.signal({number:d}, {handler}); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [*RUN, "--", sys.executable, "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as wrapper:
        wrapper.stdout.readline()
        wrapper.send_signal(number)
        assert wrapper.wait(60) == status
    assert states(sent()) == ["START", end]


def test_ctrl_c_at_a_terminal_reaches_the_command_once(sent):
    script = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print(flush=True)
signal.sigwait([signal.SIGINT])
sys.exit(2 if signal.sigtimedwait([signal.SIGINT], 0.3) else 1)"""
    keyboard, terminal = pty.openpty()

    def at_the_terminal():
        os.login_tty(terminal)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen([*RUN, "--", sys.executable, "-c", script], preexec_fn=at_the_terminal) as wrapper:
        os.close(terminal)
        os.read(keyboard, 10)
        os.write(keyboard, b"\x03")
        assert wrapper.wait(60) == 1
    os.close(keyboard)


def test_an_erasure_can_wrap_the_command_that_erases(sent):
    assert subprocess.run([EMIT, "erasure", "DSR-1", "wh/a", "--", "false"]).returncode == 1
    assert states(sent()) == ["START", "FAIL"]


def test_erasure_and_classify_send_at_once(sent):
    main(["erasure", "DSR-1", "wh/a", "wh/b", "--requested-at", "2026-03-02"])
    main(["classify", "wh/a", "data_category=contact", "data_category=financial"])

    _, erased, classified = bare(sent())
    assert erased["outputs"][1]["outputFacets"]["lineagewatch_erasure"]["requestedAt"] == "2026-03-02T00:00:00Z"
    assert [tag["value"] for tag in classified["dataset"]["facets"]["tags"]["tags"]] == [
        "contact",
        "financial",
    ]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("run --job a/b --legal-basis whim -- touch ran", "'whim' is not a legal basis"),
        ("run --job nightly -- touch ran", "'nightly' is not NAMESPACE/NAME"),
        ("run --job a/b --classify wh/x pii=true -- touch ran", "neither --reads nor --writes"),
        ("run --job a/b", "give the command after --"),
        ("erasure DSR-1 wh/a --", "no command after --"),
        ("classify wh/a pii", "'pii' is not [FIELD:]KEY=VALUE"),
        ("classify wh/a iban=x iban:pii=true", "one name for a field and a tag"),
        ("classify wh/a pii=true -- touch ran", "takes no command"),
        ("flush", "no Kafka or HTTP transport"),
    ],
)
def test_a_mistake_is_named_and_nothing_runs(sent, tmp_path, capsys, words, complaint):
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert complaint in capsys.readouterr().err
    assert sent() == []
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("purged wh/customers --before 2026-03-02", 0, ""),
        ("inspect customers", 2, "pip install '.[tables]'"),
        ("pipeline run a.yml", 2, "pip install '.[pipeline]'"),
    ],
)
def test_without_the_extras_only_the_commands_that_need_one_are_refused(sent, words, status, said):
    extras = "boto3 cryptography deltalake duckdb jinja2 msgspec openpyxl pyarrow pydantic pyiceberg sqlalchemy"
    code = f"import sys; sys.modules |= dict.fromkeys({extras.split()}); from lineagewatch_emit.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *words.split()], capture_output=True, text=True)
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr


def test_an_announcement_with_nowhere_to_go_is_an_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["erasure", "DSR-1", "wh/a"])
    assert "nothing would be sent" in capsys.readouterr().err


def test_an_announcement_that_was_lost_is_an_error(use_transport, dead_broker, tmp_path, monkeypatch):
    use_transport({"type": "http", "url": f"http://{dead_broker}"})
    monkeypatch.setenv("LINEAGEWATCH_EMIT_TIMEOUT", "0.1")
    (tmp_path / "spool").write_text("a file is in the way")
    with pytest.raises(SystemExit, match="1"):
        main(["classify", "wh/a", "pii=true"])
