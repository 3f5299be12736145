"""Large files are decoded in a child process, with the same result."""

import os
from contextlib import contextmanager
from threading import Event, Thread

import pytest
from msgspec.structs import replace

from lineagewatch.common.errors import UserError
from lineagewatch.events import loading
from lineagewatch.events.facts import Rejection
from lineagewatch.events.files import STANDARD_INPUT
from lineagewatch.events.loading import facts_from_child, facts_in, is_worth_a_child, read_ahead
from tests.support.events import dataset, rebuild, run, write_events


def undated(facts):
    return [replace(fact, time=0) if isinstance(fact, Rejection) else fact for fact in facts]


@pytest.fixture(params=["forked", "started anew"])
def children(request, monkeypatch):
    started, start = [], loading._child

    @contextmanager
    def watched(paths):
        with start(paths) as child:
            started.append(child)
            yield child

    monkeypatch.setattr(loading, "_child", watched)
    monkeypatch.setattr(loading, "_may_fork", lambda: request.param == "forked")
    return started


def has_ended(child):
    try:
        os.kill(child.pid, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.fixture
def many(tmp_path):
    return write_events(tmp_path / "many.ndjson", [one for hour in range(2000) for one in rebuild("a", hour / 10, "b")])


def test_the_child_gives_the_same_facts(tmp_path, many, children):
    described = run("j", 1, writes=[dataset("ä", schema={"fields": [{"name": "iban"}]})])
    paths = [many, write_events(tmp_path / "with a reject.ndjson", [*described, {"eventTime": "never"}])]
    facts = undated(facts_from_child(paths))
    assert facts == undated(facts_in(paths))
    assert len(facts) == 4000 + 1 + 2 + 1


def test_gists_arrive_whole_after_the_memo_was_cleared(many, monkeypatch):
    monkeypatch.setattr(loading, "_may_fork", lambda: True)
    monkeypatch.setattr(loading, "_FACTS_A_MESSAGE", 7)
    assert list(facts_from_child([many])) == list(facts_in([many]))


def test_a_process_with_another_thread_is_not_forked():
    (thread := Thread(target=(done := Event()).wait)).start()
    may_fork = loading._may_fork()
    done.set()
    thread.join()
    assert not may_fork


def test_a_fork_that_fails_does_not_go_on_as_its_parent(many, monkeypatch):
    monkeypatch.setattr(loading, "_may_fork", lambda: True)
    monkeypatch.delattr(loading, "decode_briefly")
    with pytest.raises(UserError, match="ended early, with code 1"):
        list(facts_from_child([many]))


def test_the_childs_error_is_raised_in_its_words(tmp_path, many):
    (tmp_path / "empty.ndjson").touch()
    with pytest.raises(UserError, match=r"empty\.ndjson holds no usable OpenLineage event"):
        list(facts_from_child([many, tmp_path / "empty.ndjson"]))


def test_a_child_that_dies_is_not_taken_for_the_end_of_the_file(many, children):
    facts = facts_from_child([many])
    next(facts)
    children[0].kill()
    with pytest.raises(UserError, match="ended early, with code -9"):
        list(facts)


def test_the_child_ends_with_its_reader(many, children):
    facts = facts_from_child([many])
    next(facts)
    facts.close()
    assert has_ended(children[0])


def test_only_large_files_are_worth_a_child(tmp_path, many, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    with (tmp_path / "large.ndjson").open("wb") as large:
        large.truncate(2**25)
    assert is_worth_a_child([tmp_path])
    assert not is_worth_a_child([many])
    assert not is_worth_a_child([tmp_path, STANDARD_INPUT])


def test_a_child_that_reads_ahead_serves_the_first_pass_and_ends_even_without_one(many, children, monkeypatch):
    monkeypatch.setattr("lineagewatch.events.loading.is_worth_a_child", lambda _: True)
    with read_ahead([many]) as facts:
        assert len(children) == 1
        assert list(facts()) == list(facts()) == list(facts_in([many]))
    with read_ahead([many]):
        pass
    assert len(children) == 3 and all(map(has_ended, children))
