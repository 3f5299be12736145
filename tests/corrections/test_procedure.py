"""`lineagewatch redact`, on the in-memory log."""

import io
import shutil
import subprocess
import sys
from contextlib import nullcontext
from itertools import count

import pytest

from lineagewatch.common.errors import UserError
from lineagewatch.common.files import whole
from lineagewatch.delivery.relay import Progress
from lineagewatch.events.facts import Correction
from lineagewatch.events.redaction.keys import RedactionKeys, use_keys
from lineagewatch.events.redaction.text import hashed, without
from lineagewatch.kafka.archive import read_whole_log
from lineagewatch.kafka.backup import StoredRecord, read_backup, write_backup
from lineagewatch.kafka.cluster import PartitionKey, TopicLayout
from lineagewatch.kafka.facts_log import read_redactor, redactions_in
from lineagewatch.kafka.port import Header
from lineagewatch.redaction.topics import ROLES, GroupOffset
from tests.corrections.support import record, stale_copy
from tests.support.events import dataset_event, facts_of, rebuild
from tests.support.replica import Replica

TEXT = "zelda.quux@example.org"
STALE = f"s3://lake/{TEXT}"
KEY, NEXT_KEY, LAST_KEY = "a" * 32, "b" * 32, "c" * 32


class MemoryAdmin:
    """Does to the in-memory log what `redaction.topics.EstateAdmin` does to Kafka."""

    def __init__(self, log):
        self.log, self.connection = log, log.connection
        self.id, self.places = "memory", []
        self.require_informed_writers = self.require_stopped = lambda: None
        self.is_marked = False

    def mark(self):
        self.is_marked = True

    def unmark(self):
        self.is_marked = False

    def require_finished(self):
        if self.is_marked:
            raise UserError("a redaction has not finished")

    def cluster_id(self):
        return self.id

    def read(self, role):
        for one in read_whole_log(self.log) if role == "facts" else self.log.read_all(self.connection.topic(role)):
            headers = [tuple(header) for header in one.headers]
            # Each offset is followed by a transaction's marker, as in the history on Kafka.
            offset = 2 * one.offset if role == "history" else one.offset
            yield StoredRecord(role, round(one.timestamp * 1000), one.key, one.value, headers, offset)

    def write(self, records):
        for one in records:
            headers = [Header(*header) for header in one.headers]
            self.log.append(self.connection.topic(one.topic), one.value, key=one.key, headers=headers)

    def extents(self, topics):
        names = (one.name for one in topics)
        return {PartitionKey(name, 0): range(self.log.starts[name], len(self.log.topics[name])) for name in names}

    def largest_facts_record(self):
        return 2**20

    def layouts(self):
        return {role: TopicLayout(self.connection.topic(role), 1, 1, {}) for role in ROLES}

    def offsets(self):
        return self.places

    def commit(self, offsets):
        self.places = offsets

    def recreate(self, layout):
        self.log.recreate(layout.name)


@pytest.fixture
def admin(log):
    return MemoryAdmin(log)


@pytest.fixture
def redact(log, admin, tmp_path, command, monkeypatch):
    """Runs the command, by default with --yes, and returns all that it says."""

    def reach(connection):
        log.connection = admin.connection = connection  # It has the keys.
        return nullcontext()

    def redact(*flags, text=TEXT, key=KEY, former="", yes=True):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        monkeypatch.setenv("LINEAGEWATCH_REDACTION_KEY", key)
        monkeypatch.setenv("LINEAGEWATCH_FORMER_REDACTION_KEY", former)
        where = ["--brokers", log.connection.brokers, "--topic-prefix", "bank", "--work-dir", tmp_path / "work"]
        _, output, errors = command("redact", *where, "--reason", "again", *flags, *["--yes"] * yes)
        return output + errors

    monkeypatch.setattr("lineagewatch.kafka.topics.reach", reach)
    monkeypatch.setattr("lineagewatch.redaction.topics.EstateAdmin", lambda _: admin)
    yield redact
    use_keys(RedactionKeys())


@pytest.fixture
def verdicts(log, tmp_path):
    """Has a new monitor read the log, and publish."""
    folders = (tmp_path / f"monitor-{number}" for number in count())

    def verdicts():
        log.candidates.clear()
        with Replica(log, next(folders)) as replica:
            replica.run()
            view = replica.loop.view()
            alerts = sorted((alert.kind, alert.severity) for alert in view.alerts())
            return sorted(copy.state for copy in view.erasures.report("R1").datasets), alerts, list(view.store.gaps())

    return verdicts


@pytest.fixture
def before(log, clock, verdicts):
    """The verdicts on an estate that has the text in its facts and its alerts."""
    log.ingest([*stale_copy(), *rebuild(STALE, -8, "customers")])
    clock.advance(100_000)
    return verdicts()


def holding(admin):
    return {role for role in ROLES for one in admin.read(role) if b"quux" in (one.value or b"").lower()}


def test_a_rehearsal_changes_nothing_and_the_redaction_no_verdict(admin, redact, before, verdicts, tmp_path):
    assert "check how it is spelled" in redact(text="nobody@example.org")
    assert "Nothing was changed" in redact(yes=False)
    assert holding(admin) == {"facts", "alerts", "history"}
    assert "Done. Delete every monitor's" in redact()
    assert (holding(admin), verdicts(), (tmp_path / "work").exists()) == (set(), before, False)


def test_an_interrupted_redaction_is_finished_by_the_same_command(
    admin, redact, before, verdicts, monkeypatch, tmp_path
):
    def fail(_):
        raise UserError("the broker is away")

    with monkeypatch.context() as broken:
        broken.setattr(admin, "write", fail)
        assert "No process will start" in redact()
    assert (list(admin.read("facts")), admin.is_marked) == ([], True)
    assert "an earlier redaction was interrupted" in redact(yes=False)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(admin, "id", "another")
        assert "holds a redaction of bank.facts on memory" in redact()
    assert "has not finished" in redact("--work-dir", tmp_path / "another")
    assert "Finished" in redact()
    assert not admin.is_marked
    assert "are as they were" in redact()
    assert (verdicts(), holding(admin)) == (before, set())
    use_keys(RedactionKeys())
    with pytest.raises(UserError, match="this process has none: give it that key as redaction_key"):
        verdicts()


@pytest.mark.parametrize("step", ["mark", "unmark"])
def test_what_is_written_while_the_topics_are_whole_outlasts_the_finish(log, admin, redact, before, monkeypatch, step):
    def die():
        raise UserError("the broker is away")

    with monkeypatch.context() as broken:
        for name in {step, "unmark"}:
            broken.setattr(admin, name, die)
        assert "Give the same command again" in redact()
    log.ingest(dataset_event(0, "meanwhile"))
    assert "Done" in redact()
    assert (holding(admin), admin.is_marked) == (set(), False)
    assert b"wh/meanwhile" in list(admin.read("facts"))[-1].value


def test_a_record_that_comes_after_the_copy_is_not_lost(log, admin, redact, before):
    admin.require_stopped = lambda: log.ingest(dataset_event(0, "late"))
    assert "a process wrote to the topics meanwhile" in redact()
    assert b"wh/late" in list(admin.read("facts"))[-1].value
    assert not admin.is_marked


def test_no_part_of_a_killed_backup_outlasts_a_redaction(admin, redact, before, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    write_backup(backup := folder / "monday.gz", admin.read("facts"))
    shutil.copy(backup, folder / ".sunday.gz.4711")  # as release 0.2 left it
    (folder / ".notes.1").write_text("not ours")
    killed = f"""
import os, pathlib
from lineagewatch.common.files import whole
with whole(pathlib.Path("tuesday.gz")) as draft:
    draft.write_text("{TEXT}")
    os._exit(9)"""
    with whole(folder / "running.gz") as running:
        running.write_text("still being written")
        assert subprocess.run([sys.executable, "-c", killed], cwd=folder).returncode == 9
        assert "Done" in redact("--backup", backup)
    assert sorted(file.name for file in folder.iterdir()) == [".notes.1", "monday.gz", "running.gz"]


def test_facts_that_only_the_stores_still_hold_stop_it(admin, redact, before):
    admin.log.drop_before(admin.connection.facts_topic, 1)
    assert "restore the topic from a backup first" in redact()
    assert "history" in holding(admin)


def test_the_text_leaves_the_archive_and_the_checkpoints(log, admin, redact, before, verdicts, tmp_path, monkeypatch):
    log.archive_in(place := tmp_path / "archive")
    log.candidates.clear()
    with Replica(log, tmp_path / "leader", keep_in_topic="0s") as leader:
        leader.run()
        leader.archive()
    old = [file for file in place.rglob("*") if file.is_file()]
    assert log.starts[log.connection.facts_topic] > 0 < len(old)

    assert "give the monitors' --archive" in redact()
    assert "give the monitors' --archive" in redact("--archive", tmp_path)
    assert "to delete, with its checkpoints" in redact("--archive", place, yes=False)
    with monkeypatch.context() as broken:
        broken.setattr(admin, "commit", lambda _: sys.exit(9))
        redact("--archive", place)
    assert "the archive still holds the text" in redact()
    assert "Finished" in redact("--archive", place)
    assert (holding(admin), [file for file in old if file.exists()], verdicts()) == (set(), [], before)


def test_an_archive_that_has_only_a_checkpoint_so_far_is_cleared(log, admin, redact, before, tmp_path, monkeypatch):
    log.archive_in(place := tmp_path / "archive")
    log.candidates.clear()
    monkeypatch.setattr("lineagewatch.kafka.archive.Archive.extend", lambda *_: None)  # as in an estate's first hour
    with Replica(log, tmp_path / "leader") as leader:
        leader.run()
        leader.archive()
    old = [file for file in place.rglob("*") if file.is_file()]
    assert old

    assert "give the monitors' --archive" in redact("--archive", tmp_path)
    assert "Done" in redact("--archive", place)
    assert (holding(admin), [file for file in old if file.exists()]) == (set(), [])


def test_a_receiver_keeps_its_place_in_a_history_with_other_offsets(log, admin, redact, before):
    history, ingest = log.connection.history_topic, GroupOffset("ingest", log.connection.lineage_topic, 0, 6, "")
    admin.places = [GroupOffset("receiver.hook", history, 0, 2, Progress(end=4).model_dump_json()), ingest]
    redact()
    assert admin.places == [GroupOffset("receiver.hook", history, 0, 1, Progress(end=2).model_dump_json()), ingest]


def test_the_imports_of_the_policy_are_found_beside_it(redact, before, tmp_path):
    (tmp_path / "tags.csv").write_text("namespace,table,pii\nwh,copy,true\n")
    (tmp_path / "policy.yaml").write_text(f"imports: tags.csv\ndatasets:\n  {STALE}: {{owner: crm}}\n")
    assert "line 3:   s3://lake/" in redact("--policy", tmp_path / "policy.yaml", yes=False)


def test_a_redaction_without_a_key_gets_one_then_another_and_survives_its_loss(log, admin, redact, command, tmp_path):
    def ingest(key=None):
        log.connection = log.connection.model_validate({"brokers": "k", "topic_prefix": "bank", "redaction_key": key})
        (redactor := read_redactor(log)).require_keys()
        return redactor

    plain, backup = hashed(TEXT), tmp_path / "backup.gz"
    stand_in = without(plain, STALE)
    record(log, Correction(1, "redact", "first", "ada", "Art. 17", removed=plain))
    record(log, *facts_of(rebuild(stand_in, -8, "customers")))
    assert ingest()(STALE) == stand_in
    write_backup(backup, admin.read("facts"))

    assert "openssl rand -hex 32" in redact("--rekey", key="")
    assert "1 earlier redaction to put under the present key" in redact("--rekey", "--backup", backup)
    for records in (admin.read("facts"), read_backup(backup)):
        [stored] = [found.removed for one in records for found in redactions_in(one.value)]
        assert (bool(stored.key_id), plain.salt in stored.salt, plain.digest == stored.digest) == (True, False, False)
    assert ingest(KEY)(STALE) == stand_in
    assert command("topics", "preview", backup)[0] == 1

    assert "give it that key" in redact("--rekey", key=NEXT_KEY)
    assert "Done" in redact("--rekey", key=NEXT_KEY, former=KEY)
    assert ingest(NEXT_KEY)(STALE) == stand_in
    for wrong in (None, KEY):
        with pytest.raises(UserError, match="give it that key"):
            ingest(wrong)

    assert "1 redaction to give up" in redact("--forget-lost", key=LAST_KEY)
    assert [one.reason for one in ingest(LAST_KEY).redactions] == ["Art. 17", "again"]
    assert TEXT not in ingest(LAST_KEY)(STALE)
