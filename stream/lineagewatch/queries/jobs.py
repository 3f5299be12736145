"""Finding jobs, all about one, and the domains that they belong to."""

from collections.abc import Iterable
from datetime import datetime
from heapq import nsmallest

from pydantic import BaseModel, Field

from lineagewatch.common.schema_names import published_as
from lineagewatch.common.text import containing, unknown
from lineagewatch.common.times import to_datetime
from lineagewatch.queries.briefs import LATEST_RUNS, DatasetBrief, RunBrief, brief, runs_of, standing_tags
from lineagewatch.queries.question import Answer, Page, PagedQuestion, Question
from lineagewatch.rules.profiles import Origin
from lineagewatch.rules.purpose import judged_run, purpose_giver, stated_purpose
from lineagewatch.view import View
from lineagewatch_emit import valid_basis

MOST_NEIGHBOURS = 200


class JobBrief(BaseModel):
    job: str
    owner: str | None
    last_seen: datetime
    co_owners: list[str] = Field([], description="Its further owners.")


class Jobs(Page):
    jobs: list[JobBrief]


@published_as("Stated")
class StatedValue(BaseModel):
    value: str
    origin: Origin
    file: str | None = Field(None, description="The file that it was imported from.")


class JobDetail(JobBrief, Answer):
    owner_origin: Origin | None
    owner_file: str | None = Field(None, description="The file that the owner was imported from.")
    first_seen: datetime
    purpose: StatedValue | None = Field(description="Of the run that it is judged on, else the policy's.")
    legal_basis: StatedValue | None
    parents: list[str]
    reads: list[DatasetBrief] = Field(description=f"In any run. The first {MOST_NEIGHBOURS}.")
    writes: list[DatasetBrief]
    read_count: int
    write_count: int
    runs: list[RunBrief] = Field(description=f"The latest {LATEST_RUNS}, the last started first.")
    next: str | None = Field(None, description="Pass it as `after` for the runs before these.")
    purpose_from: str | None = Field(None, description="The job of the parent run that gave the purpose.")


def job_brief(view: View, job: str) -> JobBrief:
    owner, last_seen = view.profiles.job_owner(job), view.store.jobs[job].last_seen
    return JobBrief(
        job=job,
        owner=owner.name if owner else None,
        last_seen=to_datetime(last_seen),
        co_owners=list(view.profiles.job_co_owners(job)),
    )


def first_briefs(view: View, datasets: Iterable[str], most: int = MOST_NEIGHBOURS) -> list[DatasetBrief]:
    return [brief(view, name) for name in nsmallest(most, datasets)]


class JobsQuestion(PagedQuestion[Jobs]):
    """Find jobs by name."""

    path = "/api/v1/jobs"

    q: str | None = Field(None, description="Words that the name holds.")

    def answer(self, view: View) -> Jobs:
        found = containing(view.store.jobs, self.q)
        names, cursor = self.page(found, str)
        return Jobs(basis=view.basis, total=len(found), next=cursor, jobs=[job_brief(view, job) for job in names])


class JobQuestion(Question[JobDetail]):
    """Owner, purpose, datasets and runs."""

    path = "/api/v1/job"

    name: str = Field(description="`namespace/name`")
    after: str | None = Field(None, description="The `next` of the page of runs before.")

    def answer(self, view: View) -> JobDetail:
        if self.name in view.store.jobs:
            return _detail(view, self.name, self.after)
        raise unknown("job", self.name, view.store.jobs)


def _stated(emitted: str | None, asserted: str | None, file: str | None) -> StatedValue | None:
    if emitted:
        return StatedValue(value=emitted, origin="emitted")
    return StatedValue(value=asserted, origin="asserted", file=file) if asserted else None


def _detail(view: View, job: str, after: str | None) -> JobDetail:
    record, settings, owner = view.store.jobs[job], view.policy_index.job(job), view.profiles.job_owner(job)
    wirings = [view.graph.wiring(shape) for shape in view.graph.shapes_of(job)]
    reads = {name for wiring in wirings for name in wiring.reads}
    writes = {feed.dataset for wiring in wirings for feed in wiring.feeds}
    run, _ = judged_run(view.store, job, view.now, view.policy.grace)
    purpose, legal_basis = stated_purpose(view.store, run) if run else ("", "")
    if valid_basis(settings.legal_basis) and not valid_basis(legal_basis):
        legal_basis = ""
    runs, cursor = runs_of(view, job, after)
    return JobDetail(
        **dict(job_brief(view, job)),
        basis=view.basis,
        owner_origin=owner.origin if owner else None,
        owner_file=view.profiles.job_owner_file(job),
        first_seen=to_datetime(record.first_seen),
        purpose=_stated(purpose, settings.purpose, view.policy_index.file_of(job, "purpose")),
        legal_basis=_stated(legal_basis, settings.legal_basis, view.policy_index.file_of(job, "legal_basis")),
        parents=list(record.parents),
        reads=first_briefs(view, reads),
        writes=first_briefs(view, writes),
        read_count=len(reads),
        write_count=len(writes),
        runs=runs,
        next=cursor,
        purpose_from=purpose_giver(view.store, run) if run else None,
    )


class Domain(BaseModel):
    domain: str
    datasets: int = Field(0, description="Those with this `domain` tag.")
    personal_datasets: int = 0
    jobs: int = Field(0, description="Those that have sent events.")
    last_seen: datetime | None = Field(None, description="The last event of its jobs. Null if the domain is silent.")


class Domains(Page):
    domains: list[Domain]


class DomainsQuestion(PagedQuestion[Domains]):
    """The domains, with the number of their datasets and jobs."""

    path = "/api/v1/domains"

    def answer(self, view: View) -> Domains:
        found: dict[str, Domain] = {}

        def named(name: str) -> Domain:
            return found.setdefault(name.casefold(), Domain(domain=name))

        for name in (*view.policy.domains, *(job.domain for job in view.policy.declared.jobs if job.domain)):
            named(name)
        for profile in map(view.profiles.__getitem__, sorted(view.datasets())):
            for name in {tag.value for tag in standing_tags(profile) if tag.key == "domain" and tag.value}:
                named(name).datasets += 1
                named(name).personal_datasets += profile.personal
        for job, record in sorted(view.store.jobs.items()):
            if stated := view.domain_of(job):
                domain, last_seen = named(stated.name), to_datetime(record.last_seen)
                domain.jobs += 1
                domain.last_seen = max(domain.last_seen or last_seen, last_seen)
        page, cursor = self.page(found, str)
        return Domains(basis=view.basis, total=len(found), next=cursor, domains=[found[key] for key in page])
