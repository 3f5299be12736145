"""The drift report: what imported files declare, against what events have shown."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field

from lineagewatch.common.graphs import reachable
from lineagewatch.common.times import local_time
from lineagewatch.events.facts import Tag
from lineagewatch.events.tags import says_not_personal, says_personal
from lineagewatch.policy.imports.model import DeclaredIndex
from lineagewatch.policy.imports.vocabulary import refusal
from lineagewatch.reports.model import Facts, Note, Report, Section, Table, count, plain
from lineagewatch.reports.scope import ReportData, assemble, read_scope, reason
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words
from lineagewatch_emit import valid_basis

DriftKind = Literal[
    "silent_job", "overdue", "undeclared_flow", "unobserved_flow", "purpose_differs", "tag_differs", "unknown_value"
]

_EDGES = "SELECT source, target, min(job) AS job FROM edges WHERE source <> target GROUP BY ALL"
_EMITTED_TAGS = "SELECT dataset, key, value, coalesce(column_name, '') AS field FROM tags WHERE origin = 'emitted'"
_EMITTED_PURPOSES = """
    SELECT name, 'purpose' AS key, purpose AS value FROM jobs WHERE purpose_origin = 'emitted'
    UNION ALL SELECT name, 'legal_basis', legal_basis FROM jobs WHERE legal_basis_origin = 'emitted'
"""


class DriftEntry(BaseModel):
    kind: DriftKind
    subject: str = Field(description="A job or a dataset. For a flow, the dataset that it fills.")
    about: str = Field("", description="A key, with its column if it has one. For a flow, the dataset that it reads.")
    declared: str = ""
    observed: str = ""
    file: str | None = None
    owner: str | None = None
    #: Where `declared` and `observed` are times. JSON has them in UTC, and people get them in the policy's zone.
    times: tuple[datetime, datetime] | None = Field(None, exclude=True)


class Drift(ReportData):
    files: list[str]
    differences: list[DriftEntry]


class DriftFinder:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._declared = snapshot.policy.declared
        self._index = DeclaredIndex(self._declared)
        self._datasets = {row["name"]: row for row in snapshot.rows("FROM datasets")}
        self._shown: dict[str, str] = {alias: name for name, row in self._datasets.items() for alias in row["aliases"]}
        self._job_owners = {row["name"]: row["owner"] for row in snapshot.rows("SELECT name, owner FROM jobs")}
        self._tags = {
            name: tuple(Tag(**row) for row in rows) for name, rows in snapshot.grouped("dataset", _EMITTED_TAGS).items()
        }
        self._feeders: dict[str, dict[str, str]] = {}  # by dataset: its inputs, each with a job that reads it
        for row in snapshot.rows(_EDGES):
            self._feeders.setdefault(row["target"], {})[row["source"]] = row["job"] or ""

    def differences(self) -> list[DriftEntry]:
        if not self._declared.files:
            return []
        return [*self._flows(), *self._overdue(), *self._purposes(), *self._differing_tags(), *self._unknown_values()]

    def _resolve(self, name: str) -> str:
        return self._shown.get(name, name)

    def _names(self, dataset: str) -> list[str]:
        return [dataset, *self._datasets[dataset]["aliases"]]

    def _is_step(self, dataset: str) -> bool:
        """Tell whether the dataset is only a job's step on the way, which no file would declare."""
        row = self._datasets.get(dataset)
        return bool(row and row["temporary"]) and not self._index.mentions(self._names(dataset))

    def _observed_flows(self) -> dict[tuple[str, str], str]:
        """Return each source and target with its job, past temporary datasets."""
        flows = {}
        for target, feeders in self._feeders.items():
            for source, job in () if self._is_step(target) else feeders.items():
                behind = reachable([source], lambda name: self._feeders.get(name, ()) if self._is_step(name) else ())
                flows.update({(name, target): job for name in {source, *behind} - {target} if not self._is_step(name)})
        return flows

    def _flows(self) -> Iterator[DriftEntry]:
        observed, declared = self._observed_flows(), set()
        running = {job.name for name in self._job_owners for job in self._index.jobs(name)}
        for job in self._declared.jobs:
            outputs = list(map(self._resolve, job.outputs))
            flows = {(self._resolve(read.dataset), output) for read in job.inputs for output in outputs}
            declared |= flows
            # Schedulers give jobs names of their own. An erasure writes a dataset too, but from no input.
            built = any(name in self._feeders or (not job.inputs and self._last_written(name)) for name in outputs)
            place = {"file": job.file, "owner": job.owner or None}
            if job.name in running or built:
                for source, target in flows.difference(observed):
                    if source != target:
                        yield DriftEntry(
                            kind="unobserved_flow", subject=target, about=source, declared=job.name, **place
                        )
            elif job.emits:
                yield DriftEntry(kind="silent_job", subject=job.name, declared=_listed(outputs), **place)
        for source, target in observed.keys() - declared:
            name = observed[source, target]
            owner = self._job_owners.get(name)
            yield DriftEntry(kind="undeclared_flow", subject=target, about=source, observed=name, owner=owner)

    def _last_written(self, dataset: str) -> datetime | None:
        return self._datasets[dataset]["last_written"] if dataset in self._datasets else None

    def _overdue(self) -> Iterator[DriftEntry]:
        grace, now = self._snapshot.policy.grace, self._snapshot.manifest.as_of
        for dataset in self._declared.datasets:
            name = self._resolve(dataset.name)
            if dataset.expect_every and (last := self._last_written(name)):
                due, place = last + timedelta(microseconds=dataset.expect_every), self._place(name, dataset.file)
                if now > due + timedelta(microseconds=grace):
                    spelled = {"declared": local_time(due, "UTC"), "observed": local_time(last, "UTC")}
                    yield DriftEntry(kind="overdue", times=(due, last), **spelled, **place)

    def _place(self, dataset: str, file: str) -> dict[str, str]:
        return {"subject": dataset, "file": file, "owner": self._datasets[dataset]["owner"]}

    def _purposes(self) -> Iterator[DriftEntry]:
        outputs = self._snapshot.grouped("job", "SELECT DISTINCT job, target FROM edges WHERE job IS NOT NULL")
        for row in self._snapshot.rows(_EMITTED_PURPOSES):
            name, key, emitted = row["name"], row["key"], row["value"]
            written = (alias for edge in outputs.get(name, ()) for alias in self._names(edge["target"]))
            for job in self._index.jobs(name) or self._index.writers(written):
                if (declared := getattr(job, key)) and _comparable(key, declared) != _comparable(key, emitted):
                    place = {"subject": name, "file": job.file, "owner": self._job_owners[name]}
                    yield DriftEntry(kind="purpose_differs", about=key, declared=declared, observed=emitted, **place)

    def _differing_tags(self) -> Iterator[DriftEntry]:
        for dataset in self._declared.datasets:
            if not (emitted := self._tags.get(name := self._resolve(dataset.name))):
                continue
            ours, theirs = _values(dataset.tags), _values(emitted)
            pairs = {about: (ours[about], theirs[about]) for about in ours.keys() & theirs.keys()}
            pairs = {about: pair for about, pair in pairs.items() if pair[0] != pair[1]}
            if not pairs and {_personal(dataset.tags), _personal(emitted)} == {"true", "false"}:
                pairs["personal"] = {_personal(dataset.tags)}, {_personal(emitted)}
            for about, (declared, observed) in pairs.items():
                sides = {"declared": _listed(declared), "observed": _listed(observed)}
                yield DriftEntry(kind="tag_differs", about=about, **sides, **self._place(name, dataset.file))

    def _unknown_values(self) -> Iterator[DriftEntry]:
        vocabulary = self._declared.vocabulary
        values = [(name, tag) for name, tags in self._tags.items() for tag in tags]
        values += [(row["name"], Tag(row["key"], row["value"], "")) for row in self._snapshot.rows(_EMITTED_PURPOSES)]
        for name, tag in values:
            if refusal(vocabulary, tag.key, tag.value):
                yield DriftEntry(
                    kind="unknown_value", subject=name, about=_about(tag), observed=tag.value, file=vocabulary.file
                )


def _listed(values: Iterable[str]) -> str:
    return ", ".join(sorted(values))


def _about(tag: Tag) -> str:
    return f"{tag.key} ({tag.field.lower()})" if tag.field else tag.key


def _comparable(key: str, value: str) -> str:
    if key == "pii":
        return _personal((Tag(key, value, ""),))
    return (valid_basis(value) if key == "legal_basis" else None) or value.lower()


def _values(tags: Iterable[Tag]) -> dict[str, set[str]]:
    values: dict[str, set[str]] = {}
    for tag in tags:
        values.setdefault(_about(tag), set()).add(_comparable(tag.key, tag.value))
    return values


def _personal(tags: tuple[Tag, ...]) -> str:
    if says_personal(tags):
        return "true"
    return "false" if says_not_personal(tags) else ""


def build(snapshot: Snapshot, say: Words) -> Report:
    headings, files = _headings(say), snapshot.policy.declared.files
    order = list(headings)
    limits = [
        say("A declared job counts as running once a job of its name has sent an event, or another builds its output."),
        say("Only values that both sides state are compared."),
    ]
    data = Drift(
        report="drift",
        scope=read_scope(snapshot, say, [reason("imports", say("Imported files"), files)], limits),
        files=files,
        differences=sorted(
            DriftFinder(snapshot).differences(),
            key=lambda entry: (order.index(entry.kind), entry.subject, entry.about, entry.observed, entry.file or ""),
        ),
    )
    counts = Counter(entry.kind for entry in data.differences)
    summary = [(heading, count(counts[kind], "warn")) for kind, heading in headings.items()]
    rows = []
    for entry in data.differences:
        sides = map(say.when, entry.times) if entry.times else (entry.declared, entry.observed)
        texts = headings[entry.kind], entry.subject, entry.about, *sides, entry.file, entry.owner
        rows.append(list(map(plain, texts)))
    columns = [say("Finding"), say("Subject"), say("About"), say("Declared"), say("Observed")]
    columns += [say("File"), say("Owner")]
    nothing = say("The policy imports nothing, so there is nothing to compare.")
    table = Table(columns, rows, say("No difference was found.") if files else nothing, main=True)
    sections = [Section(say("Summary"), [Facts(summary)]), Section(say("Differences"), [table])]
    title, subtitle = say("Declared against observed"), say("Where imported files and events disagree")
    return assemble(title, subtitle, sections, data, say, findings=[] if files else [Note(nothing, "warn")])


def _headings(say: Words) -> dict[DriftKind, str]:
    return {
        "silent_job": say("Silent job"),
        "overdue": say("Not written in time"),
        "undeclared_flow": say("Undeclared flow"),
        "unobserved_flow": say("Flow never seen"),
        "purpose_differs": say("Purpose or basis differs"),
        "tag_differs": say("Tag differs"),
        "unknown_value": say("Not in the vocabulary"),
    }
