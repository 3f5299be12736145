"""Asks which domains there are, and what each holds."""

from datetime import datetime

from pydantic import BaseModel, Field

from lineagewatch.common.times import to_datetime
from lineagewatch.queries.catalog.briefs import standing_tags
from lineagewatch.queries.lookup import job_names, seen_or_declared_names
from lineagewatch.queries.question import Page, PagedQuestion
from lineagewatch.queries.source import Freshness, QuerySource, in_turns
from lineagewatch.rules.domains import domain_of_job
from lineagewatch.rules.engine import Engine


class Domain(BaseModel):
    domain: str
    datasets: int = Field(0, description="Those with this `domain` tag.")
    personal_datasets: int = 0
    jobs: int = Field(0, description="Those that have sent events.")
    last_seen: datetime | None = Field(None, description="The last event of its jobs. Null if the domain is silent.")


class Domains(Page):
    domains: list[Domain]


class DomainsQuestion(PagedQuestion[Domains]):
    path = "/api/v1/domains"

    def answer(self, source: QuerySource, freshness: Freshness) -> Domains:
        found: dict[str, Domain] = {}

        def named(name: str) -> Domain:
            return found.setdefault(name.casefold(), Domain(domain=name))

        def count_dataset(engine: Engine, dataset: str) -> None:
            profile = engine.profiles[dataset]
            for name in {tag.value for tag in standing_tags(profile) if tag.key == "domain" and tag.value}:
                domain = named(name)
                domain.datasets += 1
                if profile.personal:
                    domain.personal_datasets += 1

        def count_job(engine: Engine, job: str) -> None:
            if job in engine.store.jobs and (stated := domain_of_job(engine, job)):
                domain, last_seen = named(stated.name), to_datetime(engine.store.jobs[job].last_seen)
                domain.jobs += 1
                domain.last_seen = max(domain.last_seen or last_seen, last_seen)

        with source.reading() as engine:
            for name in (*engine.policy.domains, *(job.domain for job in engine.policy.declared.jobs if job.domain)):
                named(name)
        in_turns(source, sorted(seen_or_declared_names(source)), count_dataset)
        in_turns(source, sorted(job_names(source)), count_job)
        page, cursor = self.page(found, str)
        return Domains(basis=freshness, total=len(found), next=cursor, domains=[found[key] for key in page])
