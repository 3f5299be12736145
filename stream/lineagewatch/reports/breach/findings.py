"""Finds what some datasets held in a past period, where that went, and whose erasure was unfinished in them.

The period is judged at several moments, each by the facts and the policy of its time. The present facts add what came
to light only later.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args

from pydantic import BaseModel, Field

from lineagewatch.check import restore
from lineagewatch.common.errors import UserError
from lineagewatch.common.graphs import reachable
from lineagewatch.common.times import from_datetime, to_datetime
from lineagewatch.events.facts import DatasetFact, JobFact
from lineagewatch.policy.patterns import Patterns, PolicyIndex
from lineagewatch.reports.art30.activities import any_personal, categories, standing_tags
from lineagewatch.reports.model import Stated, all_stated, stated_or_none
from lineagewatch.reports.scope import read_scope
from lineagewatch.reports.snapshot.read import Row, Snapshot, open_snapshot, read_summaries
from lineagewatch.reports.snapshot.write import Trail, write_snapshot
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.solver.intervals import first_held
from lineagewatch.state.timeline import BEGINNING, first_tick, last_tick
from lineagewatch.view import View

#: How a request stood in a dataset, the most telling first.
Standing = Literal["exempt", "stale", "unverified", "not_covered", "not_started"]

MOST_MOMENTS = 12
_OF_THE_PEOPLE = ("subjects", "data_categories", "special_categories")
# A dataset without a verdict is `not_covered` if the dossier warns of it, or a source that was missed feeds it.
_VERDICTS = """
    WITH RECURSIVE fed AS (SELECT dataset, dataset AS source FROM unnest($1::VARCHAR[]) named(dataset)
                           UNION SELECT dataset, edges.source FROM fed JOIN edges ON target = fed.source),
         matched AS (SELECT DISTINCT erasure, dataset, true AS found FROM matches),
         beside AS (SELECT id AS erasure, unnest(list_intersect(sources_not_erased || first_seen_after_opening, $1))
                    AS dataset FROM erasures
                    UNION SELECT erasure, fed.dataset FROM fed JOIN verdicts ON verdicts.dataset = source
                    WHERE reason = 'required_source_not_erased')
    SELECT erasure, dataset, state, cleared_at, found OR rows_found > 0 AS found
    FROM verdicts LEFT JOIN matched USING (erasure, dataset)
    WHERE list_contains($1, dataset) AND reason != 'not_personal'
    UNION ALL SELECT erasure, dataset, 'not_covered', NULL, false
    FROM beside ANTI JOIN verdicts USING (erasure, dataset)
"""
_USERS = "FROM jobs SEMI JOIN (SELECT job AS name FROM job_datasets WHERE list_contains($1, dataset)) USING (name)"
_RUNS_BETWEEN = """
    SELECT job, count(*) AS runs, list(DISTINCT purpose) AS purposes, list(DISTINCT legal_basis) AS bases FROM runs
    WHERE list_has_any(reads || writes, $1) AND started_at <= $3 AND (ended_at >= $2 OR status = 'unfinished')
    GROUP BY job
"""
# For each flow out of the given datasets: the first run that had not ended when the data got there. A flow without
# runs, such as a view's, has no time of its own.
_ONWARD = """
    WITH reached AS (SELECT unnest($1::VARCHAR[]) AS source, unnest($2::TIMESTAMP[]) AS since)
    SELECT source, target, job, greatest(since, min(started_at)) AS since, arg_min(id, (started_at, id)) AS run,
           bool_or(status = 'completed') AS completed
    FROM reached JOIN edges USING (source) JOIN runs USING (job)
    WHERE list_contains(reads, source) AND list_contains(writes, target)
          AND (ended_at >= since OR status = 'unfinished')
    GROUP BY source, target, job, since
    UNION ALL SELECT source, target, job, since, NULL, false FROM reached JOIN edges USING (source) WHERE edges.runs = 0
"""


class Contents(BaseModel):
    """All that was stated of a dataset at any of the moments. An empty list means that nobody said."""

    dataset: str
    known: bool = Field(False, description="Whether an event had named it by the end of the period.")
    personal: bool | None = Field(None, description="True if it was at any moment, and false if never.")
    subjects: list[Stated] = []
    data_categories: list[Stated] = []
    special_categories: list[Stated] = []
    residency: list[Stated] = []
    retention: list[Stated] = []
    owners: list[Stated] = []
    columns: list[str] = []
    stated_later: list[Stated] = Field([], description="Subjects and categories that only the present facts give.")


class Use(BaseModel):
    """A job or a listed activity that had read or written one of the datasets by the end of the period."""

    name: str
    purposes: list[Stated] = []
    legal_bases: list[Stated] = []
    owners: list[Stated] = []
    recipients: list[Stated] = []
    runs: int = Field(0, description="Those within the period.")


class Copy(BaseModel):
    dataset: str
    source: str = Field(description="The dataset from which the data first came.")
    job: str | None
    run: str | None = Field(description="Null for a flow that no run shows, such as a view's or a declared one.")
    since: datetime = Field(description="The earliest time at which the data can have come.")
    completed: bool = Field(description="If false, no completed run shows that flow since.")
    personal: bool | None = None
    owner: Stated | None = None
    dropped: bool = False


class Unfinished(BaseModel):
    id: str
    dataset: str | None = Field(description="Null if nothing was erased, so that no dataset is known.")
    standing: Standing
    known_then: bool = Field(description="If false, only later facts show it.")
    received: datetime
    cleared_at: datetime | None = Field(description="When the data left the dataset, by the present facts.")
    status: str = Field(description="The request's present one.")


class Findings(BaseModel):
    start: datetime
    end: datetime
    moments: list[datetime] = Field(description="At which the period was judged: its ends, and changes within it.")
    moments_omitted: int
    without_policy: list[datetime] = Field(description="The moments for which no policy is on record.")
    datasets: list[Contents]
    uses: list[Use]
    copies: list[Copy]
    unfinished: list[Unfinished]


@dataclass(frozen=True)
class _Period:
    start: int
    end: int
    names: dict[str, list[str]]  # by a dataset's present name: all that it goes by


def find(snapshot: Snapshot, datasets: Sequence[str], start: int, end: int) -> Findings:
    """Judge a period that ends by the snapshot's own moment."""
    if not snapshot.has_facts:
        raise UserError("this snapshot holds only tables, and a past period needs its facts: take a whole one")
    with _view_at(snapshot, None) as view:
        names = sorted(set(map(view.find_dataset, datasets)))
        period = _Period(start, end, {name: list(view.graph.aliases.names(name)) for name in names})
        changes = _changes(snapshot, view, period)
        copies, standings = _copies(snapshot, view, period), _in_hindsight(snapshot, view, period)
    moments = sorted({start, *changes[: MOST_MOMENTS - 2], end})
    contents, uses = {name: Contents(dataset=name) for name in names}, dict[str, Use]()
    known, without_policy = dict[tuple[str, str | None], Standing](), []
    for moment in moments:
        with _snapshot_at(snapshot, moment) as then:
            today = _present_names(then, period)
            _add_contents(contents, then, today)
            _add_uses(uses, then, list(today))
            for key, standing in _standings(then, today, period):
                known[key] = _most_telling(standing, known.get(key))
            without_policy += [to_datetime(moment)] * read_scope(then, Words(), []).moment.policy_unknown
    _add_runs(uses, snapshot, period)
    tags = standing_tags(snapshot)
    for name, found in contents.items():
        said = categories([name], tags)
        for field in _OF_THE_PEOPLE:
            before = {"none", *(one.value for one in getattr(found, field))}
            found.stated_later += (one for one in said[field] if one.value not in before)
    return Findings(
        start=to_datetime(start),
        end=to_datetime(end),
        moments=list(map(to_datetime, moments)),
        moments_omitted=len(changes[MOST_MOMENTS - 2 :]),
        without_policy=without_policy,
        datasets=list(contents.values()),
        uses=[uses[name] for name in sorted(uses)],
        copies=copies,
        unfinished=list(_unfinished(snapshot, known, standings, period)),
    )


@contextmanager
def _view_at(snapshot: Snapshot, moment: int | None) -> Iterator[View]:
    with restore(snapshot.facts, snapshot.policy, moment, from_datetime(snapshot.manifest.as_of)) as restored:
        yield restored.view()


@contextmanager
def _snapshot_at(snapshot: Snapshot, moment: int) -> Iterator[Snapshot]:
    with TemporaryDirectory(prefix="lineagewatch-") as folder:
        write_snapshot(_view_at(snapshot, moment), path := Path(folder, "then.duckdb"), Trail(as_of_chosen=True))
        with open_snapshot(path) as then:
            yield then


def _changes(snapshot: Snapshot, view: View, period: _Period) -> list[int]:
    """Return a moment for each policy, and each description of a dataset, that began and ended within the period."""
    policies = [change.time for change in view.store.policies() if period.start < change.time <= period.end]
    last_said: dict[tuple[str, str], dict[object, int]] = {}
    names = {name for known in period.names.values() for name in known}
    with closing(snapshot.facts()) as facts:
        events = (fact for fact in facts if isinstance(fact, JobFact | DatasetFact))
        for fact in map(view.store.folding, (fact for fact in events if period.start < fact.time <= period.end)):
            assert isinstance(fact, JobFact | DatasetFact)
            mentions = (*fact.inputs, *fact.outputs) if isinstance(fact, JobFact) else (fact.dataset,)
            for mention in (one for one in mentions if one.name in names):
                for what, said in {"tags": mention.tags, "owners": mention.owners, "schema": mention.schema}.items():
                    if said:
                        times = last_said.setdefault((mention.name, what), {})
                        times[said] = max(fact.time, times.get(said, fact.time))
    return sorted({*policies[:-1], *(time for times in last_said.values() for time in sorted(times.values())[:-1])})


def _present_names(then: Snapshot, period: _Period) -> dict[str, str]:
    """Map the names that the datasets had at a moment to their present ones. A link may have joined two since."""
    query = "SELECT name FROM datasets WHERE list_has_any(list_append(aliases, name), ?)"
    return {former: name for name, known in period.names.items() for former in then.values(query, known)}


def _join(listed: list[Stated], more: Sequence[Stated | None]) -> None:
    for value in more:
        if value and value.value not in (one.value for one in listed):
            listed.append(value)


def _add_contents(contents: dict[str, Contents], then: Snapshot, today: dict[str, str]) -> None:
    tags, policy = standing_tags(then), PolicyIndex(then.policy)

    def backs_up(name: str) -> list[str]:
        """Return the inputs of a backup. It has all that they had, whatever its own tags say."""
        return then.values("SELECT source FROM edges WHERE target = ?", name) if policy.dataset([name]).backup else []

    for row in then.rows("FROM datasets WHERE list_contains(?, name)", list(today)):
        found = contents[today[row["name"]]]
        found.personal = any_personal([row["personal"], found.personal]) if found.known else row["personal"]
        found.known = True
        for field, values in categories([row["name"]], tags).items():
            _join(getattr(found, field), values)
        backed_up = categories(sorted(reachable([row["name"]], backs_up)), tags)
        for field in _OF_THE_PEOPLE:
            _join(getattr(found, field), backed_up[field])
        _join(found.owners, [stated_or_none(row["owner"], row["owner_origin"])])
        columns = then.values("SELECT name FROM columns WHERE dataset = ? ORDER BY ordinal", row["name"])
        found.columns = list(dict.fromkeys([*found.columns, *columns]))


def _add_uses(uses: dict[str, Use], then: Snapshot, names: list[str]) -> None:
    def add(row: Row) -> None:
        use = uses.setdefault(row["name"], Use(name=row["name"]))
        for values, key in ((use.purposes, "purpose"), (use.legal_bases, "legal_basis"), (use.owners, "owner")):
            _join(values, [stated_or_none(row[key], row.get(f"{key}_origin", "asserted"))])
        _join(use.recipients, all_stated(row["recipients"] or (), "asserted"))

    for job in then.rows(_USERS, names):
        add(job)
    for activity in then.policy.activities:
        if Patterns([*activity.reads, *activity.writes], of_datasets=True).matching(names):
            add(activity.model_dump())


def _add_runs(uses: dict[str, Use], snapshot: Snapshot, period: _Period) -> None:
    """Add what the period's own runs stated, since a purpose may have come and gone between two moments."""
    for row in snapshot.rows(_RUNS_BETWEEN, list(period.names), _naive(period.start), _naive(period.end)):
        use = uses.setdefault(row["job"], Use(name=row["job"]))
        use.runs = row["runs"]
        _join(use.purposes, all_stated(sorted(filter(None, row["purposes"])), "emitted"))
        _join(use.legal_bases, all_stated(sorted(filter(None, row["bases"])), "emitted"))


def _naive(time: int) -> datetime:
    return to_datetime(time).replace(tzinfo=None)


def _copies(snapshot: Snapshot, view: View, period: _Period) -> list[Copy]:
    """Follow the data from the start of the period on. Each step must come after the one before."""
    since = dict.fromkeys(period.names, period.start)
    reached, copies = list(since), dict[str, Copy]()
    while reached:
        flows = snapshot.rows(_ONWARD, reached, [_naive(since[name]) for name in reached])
        flows += (
            {"source": name, "target": hop.target, "job": hop.job, "since": to_datetime(since[name])}
            for name in reached
            for hop in view.declared_hops(name)
            if hop.file
        )
        reached = []
        for flow in sorted(
            flows, key=lambda flow: (flow["since"], not flow.get("completed"), flow["source"], flow["job"] or "")
        ):
            if (time := from_datetime(flow["since"])) < since.get(target := flow["target"], time + 1):
                since[target], copies[target] = time, Copy(dataset=target, **{"run": None, "completed": False} | flow)
                reached.append(target)
    for row in snapshot.rows("FROM datasets WHERE list_contains(?, name)", list(copies)):
        copy = copies[row["name"]]
        copy.personal, copy.dropped = row["personal"], row["dropped"]
        copy.owner = stated_or_none(row["owner"], row["owner_origin"])
    return sorted(copies.values(), key=lambda copy: (copy.since, copy.dataset))


def _most_telling(*standings: Standing | None) -> Standing:
    return next(one for one in get_args(Standing) if one in standings)  # type: ignore[no-any-return]


def _standings(
    then: Snapshot, today: dict[str, str], period: _Period
) -> Iterator[tuple[tuple[str, str | None], Standing]]:
    """Yield what was unfinished at a moment, or had been cleared since the period began."""
    due = {one.id: one for one in read_summaries(then) if one.status not in ("withdrawn", "refused")}
    yield from (((one.id, None), "not_started") for one in due.values() if one.awaits_erasure)
    for row in then.rows(_VERDICTS, list(today)):
        if row["erasure"] in due and not _was_clear(row, period.start):
            yield (row["erasure"], today[row["dataset"]]), "unverified" if row["state"] == "cleared" else row["state"]


def _was_clear(verdict: Row, time: int) -> bool:
    return bool(verdict["cleared_at"]) and from_datetime(verdict["cleared_at"]) <= time


def _in_hindsight(snapshot: Snapshot, view: View, period: _Period) -> dict[tuple[str, str | None], Standing]:
    """Return what the present facts say of the period. They know of requests that were erased or reported later."""
    found: dict[tuple[str, str | None], Standing] = {}
    verdicts = {(row["erasure"], row["dataset"]): row for row in snapshot.rows(_VERDICTS, list(period.names))}
    for summary in read_summaries(snapshot):
        since = max(period.start, from_datetime(summary.requested_at or summary.opened_at))
        if since > period.end or summary.status == "withdrawn":
            continue
        if summary.awaits_erasure and summary.status != "refused":
            found[summary.id, None] = "not_started"
        worst, best = view.erasures.holdings(summary.id)
        first, last = first_tick(since), last_tick(period.end)
        for name in period.names:
            verdict, profile = verdicts.get((summary.id, name)), view.profiles[name]
            if first_held(worst[name], first) <= last and (verdict or not profile.passes_nothing_on):
                found[summary.id, name] = "stale" if first_held(best[name], first) <= last else "unverified"
            elif verdict and verdict["state"] == "not_covered":
                if (seen := view.graph.first_seen(name)) and seen.time <= period.end:
                    found[summary.id, name] = "not_covered"
            elif verdict and not _was_clear(verdict, since):
                # Runs rule the period out, unless none shows how the data came, or old versions kept it.
                is_old = profile.keeps_old_versions and first_held(worst[name], BEGINNING) <= last
                if is_old or not worst[name] or verdict["found"]:
                    found[summary.id, name] = "unverified"
    return found


def _unfinished(
    snapshot: Snapshot,
    known: dict[tuple[str, str | None], Standing],
    later: dict[tuple[str, str | None], Standing],
    period: _Period,
) -> Iterator[Unfinished]:
    cleared = {
        (row["erasure"], row["dataset"]): row["cleared_at"] for row in snapshot.rows(_VERDICTS, list(period.names))
    }
    for summary in sorted(read_summaries(snapshot), key=lambda one: (one.requested_at or one.opened_at, one.id)):
        keys: list[tuple[str, str | None]] = [(summary.id, name) for name in period.names]
        keys = [key for key in keys if key in known or key in later]
        # Once something is erased, or nothing was found to erase, it is known where the person was.
        for key in keys or [(summary.id, None)] * (not summary.erased and summary.result != "no_data"):
            if key in known or key in later:
                yield Unfinished(
                    id=summary.id,
                    dataset=key[1],
                    standing=_most_telling(known.get(key), later.get(key)),
                    known_then=key in known,
                    received=summary.requested_at or summary.opened_at,
                    cleared_at=cleared.get(key),
                    status=summary.status,
                )
