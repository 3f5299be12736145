"""Takes one warehouse through the driver's stages, and asks its tables after each."""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import fastavro
import pyarrow.parquet
import pytest

from tests.interop.installs import jars, virtualenv
from tests.interop.lakehouse.kinds import CUSTOMER_EMAIL, REQUEST, WriteKind, kinds_of
from tests.producers.support import EMIT, run, to_file
from tests.support.programs import LINEAGEWATCH, ROOT, require

HERE = Path(__file__).parent
STAGES = ["write", "vacuum", "purge"]
#: The last two take the customer out of everything, and only a search tells of that.
ALL_STAGES = [*STAGES, "erase", "expire"]


@dataclass
class TableTruth:
    kind: WriteKind
    location: str
    in_rows: bool | None  # None if it can no longer be read
    in_files: bool
    in_bytes: bool  # in any of its files, those of its log too


@dataclass
class Asking:
    """One call of `lineagewatch-emit`, and a file with all the events up to its end."""

    process: subprocess.CompletedProcess
    file: Path

    def events(self):
        assert self.process.returncode == 0, self.process.stderr
        return self.file


@dataclass
class Stage:
    """What was true after a stage, and what was said then. Later stages change none of it."""

    tables: dict[str, TableTruth]
    events: Path  # before its tables were asked
    searched: Asking  # with the runs' events, and none of `inspect` or `verify`
    inspected: Asking | None = None
    verified: Asking | None = None


class Lakehouse:
    """Runs each stage once, when a test first needs it.

    LINEAGEWATCH_LAKEHOUSE may name a folder whose delta/ and iceberg/ the driver has taken through `write`. These are
    then only read, and the tests of later stages skip.
    """

    def __init__(self, table_format, folder):
        self.format, self.folder = table_format, folder
        self._stages = {}
        self._unfinished = None
        self._requests = folder / "requests.csv"
        self._requests.write_text(f"request_id,email\n{REQUEST},{CUSTOMER_EMAIL}\n")
        self._searches = folder / "searches.ndjson"
        tables = Path(written, table_format) if (written := os.environ.get("LINEAGEWATCH_LAKEHOUSE")) else folder
        self._search = ["search", "--requests", self._requests, "--keyring", folder / "keyring"]
        self._search += [tables / "wh", tables / "landing"]

    def after(self, stage):
        for name in ALL_STAGES[: ALL_STAGES.index(stage) + 1]:
            if name not in self._stages:
                self._run(name)
                self._stages[name] = self._observe(name)
        return self._stages[stage]

    def type(self, command, events):
        """Run a step's command as it is printed."""
        Asking(self._emit(events, *shlex.split(command)[1:]), events).events()

    def search_again(self, events):
        return Asking(self._emit(events, *self._search), events).events()

    def _run(self, stage):
        if written := os.environ.get("LINEAGEWATCH_LAKEHOUSE"):
            if stage != "write":
                pytest.skip("would change the tables in LINEAGEWATCH_LAKEHOUSE")
            for file in ("events.ndjson", "truth.json"):
                shutil.copyfile(Path(written, self.format, file), self.folder / file)
            return
        require("java", "mvn")
        assert not self._unfinished, f"Spark failed in the stage {self._unfinished}: see the first failure"
        self._unfinished = stage
        programs = virtualenv(HERE / "requirements.txt") / "bin"
        environment = os.environ | {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'producers'}",
        }
        driver = [programs / "python", "-m", "tests.interop.lakehouse.driver"]
        driver += [self.format, stage, self.folder, jars(HERE / "pom.xml")]
        settings = (f"{name}={value}" for name, value in self._settings(self._searches).items())
        run(*driver, "env", *settings, EMIT, *self._search, env=environment, cwd=self.folder)
        self._unfinished = None

    def _observe(self, stage):
        truth = json.loads((self.folder / "truth.json").read_text())
        tables = {
            kind.name: TableTruth(kind, **truth[kind.name], in_bytes=in_bytes(Path(truth[kind.name]["location"])))
            for kind in kinds_of(self.format)
        }
        events = self.folder / "events.ndjson"
        unasked = shutil.copy(events, self.folder / f"{stage}.ndjson")

        search = self._emit(self._searches, *self._search)
        runs = (line for line in events.read_text().splitlines(True) if "run" in json.loads(line))
        searched = self.folder / f"{stage}-searched.ndjson"
        searched.write_text("".join(runs) + self._searches.read_text())
        if stage not in STAGES:
            return Stage(tables, unasked, Asking(search, searched))

        # Inspections stay among the events that later stages add to. Probes go to a copy, or they would mask them.
        inspection = self._emit(events, "inspect", *(table.location for table in tables.values()))
        inspected = shutil.copy(events, self.folder / f"{stage}-inspected.ndjson")

        verified = shutil.copy(events, self.folder / f"{stage}-verified.ndjson")
        locations = [table.location for table in with_key(tables).values()]
        probe = self._emit(verified, "verify", self._requests, *locations)
        return Stage(tables, unasked, Asking(search, searched), Asking(inspection, inspected), Asking(probe, verified))

    def _settings(self, events):
        return {
            "LINEAGEWATCH_KEYRING_SECRET": "a secret that only the tests use",
            "OPENLINEAGE__TRANSPORT": json.dumps(to_file(events)),
            "LINEAGEWATCH_EMIT_SPOOL": str(self.folder / "spool"),
        }

    def _emit(self, events, *arguments):
        environment = os.environ | self._settings(events)
        return subprocess.run([EMIT, *arguments], env=environment, capture_output=True, text=True, timeout=600)


def in_bytes(folder, address=CUSTOMER_EMAIL, names="*"):
    """Look for the address in every file, with none of the search's code."""

    def content(file):
        if file.suffix == ".parquet":
            return pyarrow.parquet.ParquetFile(file).read().to_pylist()
        if file.suffix == ".avro":
            with file.open("rb") as records:
                return list(fastavro.reader(records))
        return file.read_bytes()

    return any(address in repr(content(file)) for file in folder.rglob(names) if file.is_file())


def with_key(tables):
    """Keep the tables that can be read, and have the customer's key."""
    return {name: table for name, table in tables.items() if table.kind.has_key and table.in_rows is not None}


def erasure_in(events, policy=None):
    """Return what `lineagewatch check` says of the request."""
    command = [LINEAGEWATCH, "check", events, "--format", "json"]
    if policy:
        Path("policy.yaml").write_text(json.dumps(policy))
        command += ["--policy", "policy.yaml"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert report["events"]["rejected"] == 0
    (erasure,) = report["erasures"]
    return erasure


def verdicts(events, policy=None):
    """Return the verdicts by the table's own name."""
    erasure = erasure_in(events, policy)
    found = {re.search(r"\w+$", verdict["dataset"])[0]: verdict for verdict in erasure["datasets"]}
    assert len(found) == len(erasure["datasets"]), "a table has verdicts under two names"
    return found
