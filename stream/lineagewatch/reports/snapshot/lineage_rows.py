"""The rows about datasets, jobs and runs. Every conclusion in them is the engine's."""

from collections import Counter
from functools import lru_cache

from lineagewatch.common.times import SECOND
from lineagewatch.events.names import split_name
from lineagewatch.events.tags import CLASSIFYING_KEYS, says_personal
from lineagewatch.reports.snapshot.spool import RowSpool
from lineagewatch.rules.domains import domain_of_job
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.profiles import Origin, Profile
from lineagewatch.rules.purpose.stated import judged_run, stated_purpose, valid_basis
from lineagewatch.state.records import Status

Said = tuple[str | None, Origin | None]

_UNSAID: Said = (None, None)
_ROLES = {"input_version": "read", "output_version": "write"}


def add_datasets(spool: RowSpool, engine: Engine) -> None:
    graph, profiles, store = engine.graph, engine.profiles, engine.store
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
                spool.add(
                    "column_edges",
                    source=graph.resolve(source),
                    source_column=source_column,
                    target=name,
                    target_column=column or None,
                    job=job or None,
                    direct=direct,
                    masked=masked,
                )


def _add_tags(spool: RowSpool, name: str, profile: Profile) -> None:
    for key, value, column in profile.emitted_tags:
        spool.add("tags", dataset=name, column_name=column or None, key=key, value=value, origin="emitted", stands=True)
    outranked = {key for key, _, _ in profile.emitted_tags}
    if profile.classified_by == "emitted":
        outranked |= CLASSIFYING_KEYS
    for tag in profile.asserted_tags:
        stands = tag[0] not in outranked or says_personal((tag,))
        key, value, column = tag
        spool.add(
            "tags", dataset=name, column_name=column or None, key=key, value=value, origin="asserted", stands=stands
        )


def add_jobs(spool: RowSpool, engine: Engine) -> None:
    parents = {parent for record in engine.store.jobs.values() for parent in record.parents}
    for name, record in sorted(engine.store.jobs.items()):
        settings, policy = engine.policy_index.job(name), engine.policy
        run, stated, stated_basis = _stated(engine, name)
        purpose, purpose_origin = _first(stated, settings.purpose)
        basis, basis_origin = _first(valid_basis(stated_basis), valid_basis(settings.legal_basis))
        valid = basis is not None
        if not valid:
            basis, basis_origin = _first(stated_basis, settings.legal_basis)
        domain, domain_origin = domain_of_job(engine, name) or _UNSAID
        owner, owner_origin = engine.profiles.job_owner(name) or _UNSAID
        disclosure = settings.model_dump(include={"recipients", "transfers", "security_measures"})
        general = policy.model_dump(include=set(disclosure))
        spool.add(
            "jobs",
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
            first_seen=record.first_seen,
            last_seen=record.last_seen,
            **{key: general[key] if own is None else own for key, own in disclosure.items()},
        )


def _first(emitted: str | None, asserted: str | None) -> Said:
    return (emitted, "emitted") if emitted else (asserted, "asserted") if asserted else _UNSAID


def _stated(engine: Engine, job: str) -> tuple[str | None, str, str]:
    """Return the run id, purpose and legal basis that hold for a job.

    Where the rule judges no run yet, they come from the newest run, or else from a JobEvent.
    """
    store = engine.store
    if run := judged_run(store, job, engine.now, engine.policy.grace)[0] or next(store.runs_of(job), None):
        return run.id, *stated_purpose(store, run)
    _, purpose, basis, _ = store.jobs[job].last_purpose or (0, "", "", "")
    return None, purpose, basis


def add_edges(spool: RowSpool, engine: Engine) -> None:
    graph, store = engine.graph, engine.store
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


def add_runs(spool: RowSpool, engine: Engine) -> None:
    store, graph = engine.store, engine.graph
    blob = lru_cache(maxsize=1024)(store.blob)
    for run in store.runs():
        wiring, (purpose, basis) = graph.wiring(run.shape), stated_purpose(store, run)
        parent_job, parent_run = run.parents[0] if run.parents else (None, None)
        spool.add(
            "runs",
            job=run.job,
            id=run.id,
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
        for kind, name, value in {(kind, graph.resolve(name), value) for kind, name, value in run.dataset_notes}:
            if kind in _ROLES:
                spool.add("run_versions", job=run.job, run=run.id, dataset=name, role=_ROLES[kind], version=value)
            elif kind == "assertions":
                checks.update((name, *row) for row in blob(value))
        for checked, assertion, column, success in checks:
            spool.add(
                "assertions",
                dataset=checked,
                assertion=assertion,
                column_name=column or None,
                success=success,
                job=run.job,
                run=run.id,
                checked_at=run.end,
            )
