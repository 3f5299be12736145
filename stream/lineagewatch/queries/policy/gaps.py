"""What neither the events nor the policy say, and the settings that a draft offers for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from lineagewatch.common.graphs import reachable
from lineagewatch.events import marks
from lineagewatch.rules.classification import suggested_tags, trails
from lineagewatch.rules.erasure.rule import Unpropagated
from lineagewatch.rules.erasure.solver.modes import Mode, claims_overwrite, reloads_from_outside, write_mode
from lineagewatch.rules.purpose import PurposeGap, judged_run, stated_purpose
from lineagewatch.rules.registry import Subject
from lineagewatch.view import View
from lineagewatch_emit import valid_basis

# A job that is named after its run may still be retried.
_MOST_RUNS_OF_A_ONE_OFF = 3


class Offer(NamedTuple):
    line: str
    #: Set for those that can make an erasure read as cleared. No glob offers one beyond the names that lack it.
    untrue_if: str = ""
    suggested: bool = False  # It has a value that lineage or a sample implies for one dataset, so no glob offers it.


_NOT_WHOLE = "a job ever appends, or overwrites only a partition or by a condition"

TAGS = Offer("tags: {subject_type: }")
WRITE_MODE = Offer("writes:", f"it says replace and {_NOT_WHOLE}")
REPLACE = Offer("writes: replace", _NOT_WHOLE)
HISTORY = Offer("history:", "the files of old versions outlive this time, as when no VACUUM or expiry is scheduled")
DROP_DELETES = Offer("drop_deletes: true", "the table has a LOCATION of its own, whose files a DROP leaves")
CLEAN_INPUTS = Offer("unreported_inputs: clean", "the load reads a seed, file or backup in which people are not erased")
PURPOSE = Offer("purpose:")
LEGAL_BASIS = Offer("legal_basis:")

OFFERS = (TAGS, WRITE_MODE, REPLACE, HISTORY, DROP_DELETES, CLEAN_INPUTS, PURPOSE, LEGAL_BASIS)


@dataclass(frozen=True)
class PolicyGap:
    """A dataset or job, and the settings that it lacks."""

    name: str
    offers: list[Offer]
    datasets: frozenset[str]  # the dataset itself, or those that the job touches
    personal: bool  # personal data lies in it or upstream, or the job touches some
    notes: list[str]
    blocks_erasure: bool = False
    folded: bool = False  # its name is a glob already


@dataclass(frozen=True)
class Gaps:
    """Holds the gaps, with what ranking them needs."""

    datasets: list[PolicyGap]
    jobs: list[PolicyGap]
    downstream: Mapping[str, tuple[str, ...]]
    dataset_names: Mapping[str, tuple[str, ...]]  # all names of every dataset
    job_names: list[str]
    one_off_jobs: list[str]
    needless_datasets: set[str]  # temporary ones, and dbt's helpers
    needless_jobs: set[str]  # they touch no dataset


def find_gaps(view: View) -> Gaps:
    """Find the datasets and jobs that lack something that a policy could state.

    Unlike the alerts, it allows no grace, and lists a job before its data is known to be personal.
    """
    graph, jobs = view.graph, list(view.store.jobs)
    names = graph.datasets()
    names.update(name for name in view.profiles.sampled if Subject("unclassified_dataset", name) in view.findings)
    below_personal = reachable((name for name in names if view.profiles[name].personal), graph.downstream)
    blocking = {
        name
        for finding in view.findings.values()
        if isinstance(finding, Unpropagated)
        for step in finding.steps
        for name in (step.datasets if step.task == "purge" else dict(step.settings))
    }
    return Gaps(
        datasets=[gap for name in names if (gap := _dataset_gap(view, name, name in below_personal, name in blocking))],
        jobs=[lack for job in jobs if (lack := _job_gap(view, job))],
        downstream={name: tuple(graph.downstream(name)) for name in names},
        dataset_names={name: graph.aliases.names(name) for name in names},
        job_names=jobs,
        needless_datasets={name for name in names if view.profiles[name].temporary or view.profiles[name].dbt_helper},
        needless_jobs={job for job in jobs if not any(graph.wiring(shape).datasets for shape in graph.shapes_of(job))},
        one_off_jobs=[job for job in jobs if not any(islice(view.store.runs_of(job), _MOST_RUNS_OF_A_ONE_OFF, None))],
    )


def _dataset_gap(view: View, name: str, below_personal: bool, blocks_erasure: bool) -> PolicyGap | None:
    profile = view.profiles[name]
    # Even an empty entry would vouch for a name that only an erasure gave, and that may be mistyped.
    if profile.temporary or profile.dbt_helper or not (profile.named or name in view.profiles.sampled):
        return None
    lacking, writers = ([], []) if profile.passes_nothing_on or name not in view.graph else _doubts(view, name)
    needs_tags = profile.contradicted or not profile.classified_by
    copies, sample = (view.estate.copies_in(name), view.profiles.sampled.get(name)) if needs_tags else ([], None)
    if (copies or sample) and not profile.settings.ignore:
        lacking.append(Offer(f"tags: {suggested_tags(copies, sample)}", suggested=True))
    elif not profile.classified_by and not profile.settings.ignore:
        lacking.append(TAGS)
    if view.profiles.is_dropped(name) and not blocks_erasure:
        lacking = [offer for offer in lacking if offer == DROP_DELETES]
    if not lacking:
        return None
    notes = ["An erasure waits for it."] if blocks_erasure else []
    if profile.personal or below_personal:
        notes.append("Personal." if profile.personal else "Personal data lies upstream.")
    if profile.contradicted:
        notes.append(
            f"It says that it is not personal, and {'column lineage' if copies else 'a sample'} contradicts that."
        )
    if copies:
        notes.append(f"The tags are suggested by: {trails(copies)}.")
    if sample:
        notes.append(f"{'A' if name in view.graph else 'No event names it. A'} sample has {sample.in_words()}.")
    if writers:
        notes.append(f"Written by {', '.join(writers[:2])}{' and others' if writers[2:] else ''}.")
    if owner := view.profiles.owner(name):
        notes.append(f"Owner: {owner.name}.")
    personal = profile.personal or below_personal or bool(sample)
    return PolicyGap(name, lacking, frozenset([name]), personal, notes, blocks_erasure, profile.folded)


def _doubts(view: View, name: str) -> tuple[list[Offer], list[str]]:
    """Return the settings for want of which an erasure would be unverified here, and the jobs that leave the doubt."""
    profile = view.profiles[name]
    doubts: dict[Offer, set[str]] = {}
    for feed in view.graph.feeds_into(name):
        if not feed.job or marks.ERASURE in feed.marks or view.policy_index.erasure_jobs.matching([feed.job]):
            continue
        mode = write_mode(feed, profile)
        if mode in (Mode.UNKNOWN, Mode.PERHAPS_VIEW) and not profile.settings.writes:
            doubts.setdefault(REPLACE if claims_overwrite(feed) else WRITE_MODE, set()).add(feed.job)
        if mode is Mode.PERHAPS_DROP and profile.settings.drop_deletes is None and not profile.shares_location:
            doubts.setdefault(DROP_DELETES, set()).add(feed.job)
        if reloads_from_outside(feed, mode, profile):
            doubts.setdefault(CLEAN_INPUTS, set()).add(feed.job)
    writers = sorted({job for jobs in doubts.values() for job in jobs})
    if REPLACE in doubts:
        doubts.pop(WRITE_MODE, None)  # Both are the same key.
    if profile.keeps_old_versions and profile.history is None:
        return [*doubts, HISTORY], writers
    return list(doubts), writers


def _job_gap(view: View, job: str) -> PolicyGap | None:
    settings = view.policy_index.job(job)
    run, _ = judged_run(view.store, job, view.now, view.policy.grace)
    if settings.ignore or (run := run or next(iter(view.store.runs_of(job)), None)) is None:
        return None
    finding = view.findings.get(Subject("dropped_purpose", job))
    datasets = frozenset(view.graph.wiring(run.shape).datasets)
    purpose, basis = stated_purpose(view.store, run)
    lacking, notes = [], []
    if isinstance(finding, PurposeGap) and finding.reason == "dropped":
        notes.append("It used to send a purpose. Put that back in the job: the policy cannot stand in.")
    else:
        if not (purpose or settings.purpose):
            lacking.append(PURPOSE)
        if not (valid_basis(basis) or valid_basis(settings.legal_basis)):
            lacking.append(LEGAL_BASIS)
        if not (datasets and lacking):
            return None
    if personal := min((name for name in datasets if view.profiles[name].personal), default=None):
        notes.append(f"Touches personal data ({personal}).")
    if owner := view.profiles.job_owner(job):
        notes.append(f"Owner: {owner.name}.")
    return PolicyGap(job, lacking, datasets, personal is not None, notes, folded=job in view.policy.fold.jobs)
