import gzip
import json
import os

import pytest

from lineagewatch.common.errors import UserError
from lineagewatch.events import files
from lineagewatch.events.files import read_events
from lineagewatch.events.stand_in import blank_stand_in
from tests.support.events import dataset, rebuild, run

EVENTS = [*rebuild("größe", 1, "src"), *run("j", 2, writes=[dataset('odd }{ "name" [')])]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]
PRETTY = [json.dumps(event, indent=2, ensure_ascii=False) for event in EVENTS]
NDJSON = "\n".join(LINES) + "\n"
NOISE = '26/03/02 INFO SparkContext: Running {"app": 1}\n\tat Driver.run(Driver.java:1)\n[Stage 0:>  (0 + 1) / 1]\n'

FORMS = {
    "no last newline": NDJSON.strip().encode(),
    "array": json.dumps(EVENTS).encode(),
    "pretty array": json.dumps(EVENTS, indent=2).encode(),
    "flat array": json.dumps(EVENTS, indent=0).encode(),
    "array of lines": ("[" + ",\n".join(LINES) + "]").encode(),
    "an array a line": "\n".join(f"[{line}]" for line in LINES).encode(),
    "pretty": "\n".join(PRETTY).encode(),
    "run together": "".join(LINES).encode(),
    "run together with spaces": " ".join(LINES).encode(),
    "pretty, run together": "".join(PRETTY).encode(),
    "gzip": gzip.compress(NDJSON.encode()),
    "bom": NDJSON.encode("utf-8-sig"),
    "joined files with a bom each": b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES),
    "utf-16": NDJSON.encode("utf-16"),
    "utf-16 with no bom": NDJSON.encode("utf-16-be"),
    "utf-16-le with no bom": NDJSON.encode("utf-16-le"),
    "log that was truncated in place": bytes(64) + "".join(f"INFO {line}\n" for line in LINES).encode(),
    "gzip of utf-16": gzip.compress(NDJSON.encode("utf-16")),
    "crlf and blank lines": ("\r\n" + "\r\n  \r\n".join(LINES)).encode(),
    "cr": "\r".join(LINES).encode(),
    "spark log": "".join(f"{NOISE}26/03/02 INFO ConsoleTransport: {line}\n" for line in LINES).encode(),
    "airflow log": "".join(f"[2026-03-02] {{console.py:42}} INFO - {line}\x1b[0m\n" for line in LINES).encode(),
    "log of pretty events": "".join(f"INFO:openlineage:{one}\n{NOISE}" for one in PRETTY).encode(),
    "log with json lines of its own": "".join(f'{{"level": "info"}}\nINFO {line}\n' for line in LINES).encode(),
}


def read(tmp_path, content):
    (tmp_path / "events").write_bytes(content)
    return list(read_events(tmp_path / "events"))


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_have_them_give_the_same_events(tmp_path, form):
    assert [json.loads(event.raw) for event in read(tmp_path, FORMS[form])] == EVENTS


@pytest.mark.parametrize("prefix", ["", "INFO "])
@pytest.mark.parametrize("whole", [LINES[0], PRETTY[0]])
def test_an_event_cut_anywhere_is_one_reject_and_swallows_no_other(tmp_path, prefix, whole):
    for cut in range(30, len(whole) - 1, 7):
        text = f"{prefix}{whole[:cut]}\n{prefix}{LINES[1]}\n"
        broken, following = read(tmp_path, text.encode())
        assert (broken.line, following.raw.decode()) == (1, LINES[1])


def test_text_that_is_no_event_is_reported_with_its_line(tmp_path):
    found = read(tmp_path, f"[1, 2]\n{LINES[0]}\noops\n{LINES[1][40:]}\n".encode())
    assert sorted(event.line for event in found) == [1, 2, 3, 4]


def test_an_array_that_never_closes_is_reported(tmp_path):
    found = [event.raw for event in read(tmp_path, f"[\n{LINES[0]},\n".encode())]
    assert found == [LINES[0].encode(), blank_stand_in("cut_file")]


def test_a_folder_is_read_below_and_its_other_files_are_passed_over(tmp_path):
    (tmp_path / "day").mkdir()
    (tmp_path / "day" / "events-20260302.json").write_text(LINES[0])
    (tmp_path / "appended").write_text(LINES[1])
    (tmp_path / "notes.txt").write_text("Exported on Monday.")
    (tmp_path / "policy.yaml").write_text('{"grace": "1h"}')
    assert sorted(event.raw.decode() for event in read_events(tmp_path)) == sorted(LINES[:2])


def test_a_linked_folder_is_read_and_only_once(tmp_path):
    for name, line in (("events", LINES[0]), ("volume", LINES[1])):
        (tmp_path / name).mkdir()
        (tmp_path / name / "day.json").write_text(line)
    for name, target in (("archive", "../volume"), ("latest", "../volume"), ("loop", ".")):
        (tmp_path / "events" / name).symlink_to(target)
    assert sorted(event.raw.decode() for event in read_events(tmp_path / "events")) == sorted(LINES[:2])


def test_a_link_that_leads_nowhere_is_an_error(tmp_path):
    (tmp_path / "day.json").write_text(LINES[0])
    (tmp_path / "archive").symlink_to("unmounted")
    with pytest.raises(UserError, match=r"cannot read .*archive: No such file"):
        list(read_events(tmp_path))


def test_a_folder_that_cannot_be_listed_is_an_error(tmp_path, monkeypatch):
    def refusing(listing):  # A mode would not keep root out.
        def listed(folder):
            if os.path.basename(folder) in ("private", "lost+found"):
                raise PermissionError(13, "Permission denied", str(folder))
            return listing(folder)

        return listed

    (tmp_path / "day.json").write_text(LINES[0])
    for name in ("private", "lost+found"):
        (tmp_path / name).mkdir()
    for name in ("listdir", "scandir"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    with pytest.raises(UserError, match=r"cannot read .*private: Permission denied"):
        list(read_events(tmp_path))


def test_a_cut_gzip_file_is_an_error(tmp_path):
    with pytest.raises(UserError, match=r"cannot read .*events"):
        read(tmp_path, FORMS["gzip"][:-20])


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 5000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("text", ["a" * 9000, '["' + "a" * 2**21, '{"list": [\n' + "1,\n" * 9000], ids=len)
def test_text_past_the_limit_is_refused_with_its_line(tmp_path, small_limit, text, encoding):
    (tmp_path / "events.gz").write_bytes(gzip.compress(f"\n\n{text}".encode(encoding)))
    with pytest.raises(UserError, match=r"events\.gz: line 3 starts more than"):
        list(read_events(tmp_path / "events.gz"))


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_an_array_on_one_line_may_be_longer_than_the_limit(tmp_path, small_limit, separators):
    events = [event for hour in range(30) for event in rebuild("copy", hour, "a", "b", note={"text": '},{"a'})]
    (tmp_path / "events.json").write_text(json.dumps(events, separators=separators))
    assert [json.loads(event.raw) for event in read_events(tmp_path / "events.json")] == events
