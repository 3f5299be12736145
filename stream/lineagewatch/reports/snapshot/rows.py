"""Turns a view into the rows of a snapshot. Every conclusion in them is the rules' own."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import msgspec
import zstandard

from lineagewatch.alerts.model import AlertChange, fingerprint
from lineagewatch.common.times import SECOND, from_datetime
from lineagewatch.events.facts import AlertCommand, Fact, SignOff, is_after
from lineagewatch.events.names import split_name
from lineagewatch.events.records import pack
from lineagewatch.events.tags import CLASSIFYING_KEYS, says_personal
from lineagewatch.policy.model import Disclosure, Policy
from lineagewatch.reports.snapshot import DORMANT_AFTER
from lineagewatch.reports.snapshot.tables import TABLES
from lineagewatch.rules.erasure.model import ErasureReport
from lineagewatch.rules.evidence import correction_notes
from lineagewatch.rules.profiles import Origin, Profile
from lineagewatch.rules.purpose import judged_run, stated_purpose
from lineagewatch.rules.retention import Overkept
from lineagewatch.state.records import RunRecord, Status
from lineagewatch.view import View
from lineagewatch_emit import valid_basis

_encode = msgspec.json.Encoder().encode
_COLUMNS = {table.name: table.columns.keys() for table in TABLES}
_TIMES = {table.name: [name for name, kind in table.columns.items() if kind == "TIMESTAMP"] for table in TABLES}

Said = tuple[str | None, Origin | None]

_UNSAID: Said = (None, None)
_ROLES = {"input_version": "read", "output_version": "write"}


def spool_file(folder: Path, table: str) -> Path:
    return folder / f"{table}.ndjson"


class RowSpool:
    """Holds rows on their way into DuckDB. They wait in files, so that no table needs to fit in memory."""

    def __init__(self, folder: Path) -> None:
        self._files = {table.name: spool_file(folder, table.name).open("wb") for table in TABLES}

    def add(self, table: str, of: object = None, /, **row: object) -> None:
        """Add a row to a table. The columns that are not given are the attributes of `of`."""
        if of is not None:
            row |= {name: getattr(of, name) for name in _COLUMNS[table] - row.keys()}
        for name in _TIMES[table]:
            if isinstance(time := row[name], datetime):
                row[name] = from_datetime(time)
        if row.keys() != _COLUMNS[table]:
            raise KeyError(f"a row of {table} has the wrong columns: {row.keys() ^ _COLUMNS[table]}")
        self._files[table].write(_encode(row) + b"\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._files.values():
            file.close()


def add_datasets(spool: RowSpool, view: View) -> None:
    graph, profiles, store = view.graph, view.profiles, view.store
    for name in sorted(graph.datasets()):
        record, profile, seen = graph.record(name), profiles[name], graph.first_seen(name)
        owner, owner_origin = profiles.owner(name) or _UNSAID
        expires = profile.settings.expires
        spool.add(
            "datasets",
            name=name,
            namespace=split_name(name)[0],
            aliases=[alias for alias in graph.aliases.names(name) if alias != name],
            type=record.type.value if record.type else None,
            classified_by=profile.classified_by,
            personal=True if profile.personal else False if profile.not_personal else None,
            temporary=profile.temporary or profile.dbt_helper,
            dropped=profiles.is_dropped(name),
            ignored=bool(profile.settings.ignore),
            legal_hold=profile.settings.hold,
            expires_seconds=None if expires is None else expires // SECOND,
            owner=owner,
            owner_origin=owner_origin,
            first_seen=seen.time if seen else None,
            last_seen=record.last_seen,
            last_written=record.last_write.time if record.last_write else None,
            phantom=profile.phantom,
        )
        _add_tags(spool, name, profile)
        for ordinal, (column, kind) in enumerate(store.blob(record.schema.blob) if record.schema else (), 1):
            spool.add("columns", dataset=name, ordinal=ordinal, name=column, type=kind or None)
        for job, (_, blob) in (record.columns or {}).items():
            for column, source, source_column, direct, masked in store.blob(blob):
                ends = {"source": graph.resolve(source), "source_column": source_column, "target": name}
                how = {"job": job or None, "direct": direct, "masked": masked}
                spool.add("column_edges", **ends, target_column=column or None, **how)


def _add_tags(spool: RowSpool, name: str, profile: Profile) -> None:
    for tag in profile.emitted_tags:
        spool.add("tags", tag, dataset=name, column_name=tag.field or None, origin="emitted", stands=True)
    outranked = {tag.key for tag in profile.emitted_tags}
    if profile.classified_by == "emitted":
        outranked |= CLASSIFYING_KEYS
    for tag in profile.asserted_tags:
        stands = tag.key not in outranked or says_personal((tag,))
        spool.add("tags", tag, dataset=name, column_name=tag.field or None, origin="asserted", stands=stands)


def add_jobs(spool: RowSpool, view: View) -> None:
    parents = {parent for record in view.store.jobs.values() for parent in record.parents}
    for name, record in sorted(view.store.jobs.items()):
        settings, policy = view.policy_index.job(name), view.policy
        run, stated, stated_basis = _stated(view, name)
        purpose, purpose_origin = _first(stated, settings.purpose)
        basis, basis_origin = _first(valid_basis(stated_basis), valid_basis(settings.legal_basis))
        valid = basis is not None
        if not valid:
            basis, basis_origin = _first(stated_basis, settings.legal_basis)
        domain, domain_origin = view.domain_of(name) or _UNSAID
        owner, owner_origin = view.profiles.job_owner(name) or _UNSAID
        disclosure = settings.model_dump(include=set(Disclosure.model_fields))
        general = policy.model_dump(include=set(disclosure))
        spool.add(
            "jobs",
            record,
            name=name,
            namespace=split_name(name)[0],
            domain=domain,
            domain_origin=domain_origin,
            owner=owner,
            owner_origin=owner_origin,
            purpose=purpose,
            purpose_origin=purpose_origin,
            legal_basis=basis,
            legal_basis_origin=basis_origin,
            legal_basis_valid=valid,
            judged_run=run,
            policy_purpose=settings.purpose,
            is_parent=name in parents,
            ignored=bool(settings.ignore),
            **{key: general[key] if own is None else own for key, own in disclosure.items()},
        )


def _first(emitted: str | None, asserted: str | None) -> Said:
    return (emitted, "emitted") if emitted else (asserted, "asserted") if asserted else _UNSAID


def _stated(view: View, job: str) -> tuple[str | None, str, str]:
    """Return the run id, purpose and legal basis that hold for a job.

    Where the rule judges no run yet, they come from the newest run, or else from a JobEvent.
    """
    store = view.store
    if run := judged_run(store, job, view.now, view.policy.grace)[0] or next(store.runs_of(job), None):
        return run.id, *stated_purpose(store, run)
    _, purpose, basis, _ = store.jobs[job].last_purpose or (0, "", "", "")
    return None, purpose, basis


def add_edges(spool: RowSpool, view: View) -> None:
    graph, store = view.graph, view.store
    for job in sorted({store.shapes[shape].job for shape in graph.wirings()}):
        uses: Counter[tuple[str, str]] = Counter()
        edges: Counter[tuple[str, str]] = Counter()
        for shape in graph.shapes_of(job):
            counts, wiring = store.shape_runs[shape], graph.wiring(shape)
            runs = sum(counts) - counts[Status.DECLARED] if job else 0
            uses.update({(name, "read"): runs for name in wiring.reads})
            uses.update({(feed.dataset, "write"): runs for feed in wiring.feeds})
            edges.update({(source, feed.dataset): runs for feed in wiring.feeds for source in feed.inputs})
        for (dataset, role), runs in sorted(uses.items()) if job else ():
            spool.add("job_datasets", job=job, dataset=dataset, role=role, runs=runs)
        for (source, target), runs in sorted(edges.items()):
            spool.add("edges", source=source, target=target, job=job or None, runs=runs)


def runs_behind(view: View, request_ids: list[str]) -> Iterator[RunRecord]:
    """Yield the runs that the dossiers of these requests rest on: their own, and those that their verdicts name."""
    store, named = view.store, set[tuple[str, str]]()
    for erasure in filter(None, map(view.erasures.report, request_ids)):
        named.update((one.job, one.run) for one in view.erasures.requests[erasure.id].erasings)
        named.update((one.evidence.job or "", one.evidence.run or "") for one in erasure.datasets)
    # A dossier lists the silent domains, and only the pauses of a job tell whether it has stopped.
    recently = (store.totals.last_event or 0) - DORMANT_AFTER
    active = (view.domain_of(name) for name, job in store.jobs.items() if job.last_seen >= recently)
    if view.policy.domains and set(map(str.casefold, view.policy.domains)) - {
        one.name.casefold() for one in active if one
    }:
        quiet = (name for name, job in store.jobs.items() if job.last_seen < recently)
        named.update((job, run_id) for job in quiet for _, run_id in store.run_starts(job))
    return (run for job, run_id in named if job and (run := store.run(job, run_id)) and not run.declared)


def add_runs(spool: RowSpool, view: View, runs: Iterable[RunRecord]) -> None:
    store, graph = view.store, view.graph
    blob = lru_cache(maxsize=1024)(store.blob)
    for run in runs:
        wiring, (purpose, basis) = graph.wiring(run.shape), stated_purpose(store, run)
        parent_job, parent_run = run.parents[0] if run.parents else (None, None)
        spool.add(
            "runs",
            run,
            status=run.status.name.lower(),
            started_at=run.start,
            ended_at=run.end,
            parent_job=parent_job,
            parent_run=parent_run,
            purpose=purpose or None,
            legal_basis=valid_basis(basis) or basis or None,
            reads=wiring.reads,
            writes=[feed.dataset for feed in wiring.feeds],
        )
        for key, value in set(run.notes):
            spool.add("run_notes", job=run.job, run=run.id, key=key, value=value)
        checks: set[tuple[object, ...]] = set()
        for kind, name, value in {(one.kind, graph.resolve(one.dataset), one.value) for one in run.dataset_notes}:
            if kind in _ROLES:
                spool.add("run_versions", job=run.job, run=run.id, dataset=name, role=_ROLES[kind], version=value)
            elif kind == "assertions":
                checks.update((name, *row) for row in blob(value))
        for checked, assertion, column, success in checks:
            result = {"assertion": assertion, "column_name": column or None, "success": success}
            spool.add("assertions", dataset=checked, **result, job=run.job, run=run.id, checked_at=run.end)


def add_erasure(spool: RowSpool, erasure: ErasureReport) -> None:
    wordings = {text: _encode(wording).decode() for text, wording in erasure.wordings.items()}
    spool.add("erasures", erasure, job=erasure.evidence.job, run=erasure.evidence.run)
    add = partial(spool.add, erasure=erasure.id)
    for ordinal, verdict in enumerate(erasure.datasets, 1):
        shown, wording = verdict.evidence, wordings.get(verdict.settled_by or "")
        add("verdicts", verdict, ordinal=ordinal, job=shown.job, run=shown.run, shown_at=shown.time, wording=wording)
        for place, match in enumerate([*verdict.matches, *verdict.former_matches], 1):
            add("matches", match, dataset=verdict.dataset, ordinal=place, stands=place <= len(verdict.matches))
    for store in erasure.stores:
        add("erasure_stores", store)
    for notice in erasure.notices:
        add("notices", notice)
    for ordinal, step in enumerate(erasure.steps, 1):
        add("erasure_steps", step, ordinal=ordinal, wording=wordings.get(step.advice))
    for ordinal, note in enumerate(erasure.operator_notes, 1):
        add("erasure_commands", note, ordinal=ordinal, operator=note.by, recorded_at=note.time, erased_at=note.at)


def add_blind_spots(spool: RowSpool, view: View) -> None:
    """Add the places where lineage may be missing."""
    for dataset in view.estate.personal_without_upstream():
        spool.add("personal_without_upstream", dataset=dataset)
    for sighting in view.erasures.runs_without_datasets():
        spool.add("runs_without_datasets", sighting, shown_at=sighting.time)


def add_alerts(spool: RowSpool, view: View) -> None:
    for (kind, subject), finding in sorted(view.findings.items()):
        owner = finding.owner and finding.owner.name
        spool.add("alerts", finding, fingerprint=fingerprint(kind, subject), kind=kind, subject=subject, owner=owner)


def history_rows(history: Iterable[AlertChange]) -> Iterator[dict[str, Any]]:
    """Yield the rows of `alert_history`. A change that the topic holds twice is listed once."""
    last: dict[str, tuple[int, datetime]] = {}
    for change in history:
        if last.get(change.fingerprint) != (change.sequence, change.time):
            last[change.fingerprint] = change.sequence, change.time
            said = change.alert.model_dump(include={"kind", "subject", "reason", "severity", "summary"})
            yield change.model_dump(include={"fingerprint", "sequence", "change"}) | said | {"changed_at": change.time}


def fingerprints_of(request_ids: list[str]) -> set[str]:
    return {fingerprint("unpropagated_erasure", request_id) for request_id in request_ids}


def history_of(request_ids: list[str], history: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield the changes of these requests' alerts, and the first of all, which says how far back the history goes."""
    wanted = fingerprints_of(request_ids)
    return (row for place, row in enumerate(history) if not place or row["fingerprint"] in wanted)


def add_history(spool: RowSpool, history: Iterable[dict[str, Any]], until: int) -> None:
    for row in history:
        if from_datetime(row["changed_at"]) <= until:
            spool.add("alert_history", **row)


def add_policies(spool: RowSpool, view: View) -> None:
    for change in view.store.policies():
        digest = Policy.model_validate_json(document := change.read()).digest()
        spool.add("policies", since=change.time, policy_hash=digest, document=document)


def add_trail(spool: RowSpool, view: View, gaps: Iterable[str]) -> None:
    store = view.store
    for command in store.notices.values():
        if isinstance(command, AlertCommand):
            spool.add("alert_commands", command, operator=command.by, recorded_at=command.time, ends_at=command.until)
        elif isinstance(command, SignOff):
            spool.add("sign_offs", command, operator=command.by, recorded_at=command.time)
    for note in correction_notes(store):
        spool.add("corrections", note, operator=note.by, recorded_at=note.time)
    for time, correction in store.corrections.effective():
        spool.add("correction_times", id=correction, effective_at=time)
    for rejection in store.rejections():
        spool.add("rejections", rejection, field=rejection.field or None)
    for description in (*(gap.description for gap in store.gaps()), *gaps):
        spool.add("gaps", description=description)
    for facet, events in store.totals.skipped_facets.items():
        spool.add("skipped_facets", facet=facet, events=events)


def add_limits(spool: RowSpool, view: View) -> None:
    for job in view.store.jobs:
        for limit in view.estate.restrictions(job, view.now):
            path = {"path": limit.trace.path, "path_omitted": limit.trace.omitted}
            spool.add("limits", limit, job=job, actual=limit.actual or None, **path)
    for finding in view.findings.values():
        if isinstance(finding, Overkept):
            name, by = finding.subject, finding.evidence.job or None
            breach = {"kind": "retention", "allowed": [finding.retention], "actual": None, "breached": True}
            spool.add("limits", job=by, dataset=name, path=[name], path_omitted=0, **breach)


def add_facts(spool: RowSpool, facts: Iterable[Fact], until: int | None) -> None:
    for ordinal, record in enumerate(pack(fact for fact in facts if until is None or not is_after(fact, until)), 1):
        spool.add("facts", ordinal=ordinal, record=b64encode(zstandard.compress(record)).decode())
