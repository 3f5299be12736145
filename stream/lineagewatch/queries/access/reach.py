"""Asks which columns a tag-based grant reaches."""

from pydantic import Field, field_validator

from lineagewatch.queries.access.copies import CopyWalk, ReachableCopy
from lineagewatch.queries.access.grants import GrantOnDataset, Reached, parse_grant
from lineagewatch.queries.catalog.briefs import DatasetBrief, brief
from lineagewatch.queries.lookup import find_dataset, seen_or_declared_names
from lineagewatch.queries.question import Page, PagedQuestion
from lineagewatch.queries.source import Freshness, QuerySource, in_turns
from lineagewatch.rules.engine import Engine


class DatasetReach(DatasetBrief):
    reached: list[str] = Field(description="Columns. `*` stands for those whose names nobody has reported.")
    not_reached: list[str]
    unknown: list[str] = Field(description="Columns that no tag classifies. The grant may reach them.")
    copies: list[ReachableCopy] = Field(description="Of the columns that the grant does not reach.")


class GrantReach(Page):
    datasets: list[DatasetReach] = Field(description="Without a `dataset`, all but those wholly out of reach.")


class ReachQuestion(PagedQuestion[GrantReach]):
    path = "/api/v1/reach"

    grant: list[str] = Field(
        [], validate_default=True, description="KEY=VALUE,VALUE. All keys must match, and any value of each."
    )
    dataset: str | None = Field(None, description="`namespace/name`. By default, all datasets.")

    @field_validator("grant")
    @classmethod
    def _is_grant(cls, terms: list[str]) -> list[str]:
        parse_grant(terms)
        return terms

    def answer(self, source: QuerySource, freshness: Freshness) -> GrantReach:
        grant = parse_grant(self.grant)
        judged: dict[str, GrantOnDataset] = {}

        def grant_on(engine: Engine, dataset: str) -> GrantOnDataset:
            if dataset not in judged:
                judged[dataset] = GrantOnDataset(engine, dataset, grant)
            return judged[dataset]

        def columns(dataset: str, answer: Reached) -> list[str]:
            return [name for name, reached in judged[dataset].columns.items() if reached == answer]

        def describe(engine: Engine, dataset: str) -> DatasetReach:
            return DatasetReach(
                **dict(brief(engine, dataset)),
                reached=columns(dataset, "yes"),
                not_reached=columns(dataset, "no"),
                unknown=columns(dataset, "unknown"),
                copies=copies.get(dataset, []),
            )

        names = [find_dataset(source, self.dataset)] if self.dataset else _stored_datasets(source)
        in_turns(source, names, grant_on)
        unreached = ((name, column) for name in names for column in columns(name, "no"))
        copies = CopyWalk(grant_on).copies(source, unreached)
        if not self.dataset:
            names = [name for name in names if name in copies or set(judged[name].columns.values()) != {"no"}]
        page, cursor = self.page(names, str)
        return GrantReach(basis=freshness, total=len(names), next=cursor, datasets=in_turns(source, page, describe))


def _stored_datasets(source: QuerySource) -> list[str]:
    names = sorted(seen_or_declared_names(source))
    return in_turns(source, names, lambda engine, name: name if engine.profiles[name].gets_verdicts else None)
