"""A dataset in a few fields, and the filters that choose among datasets."""

from typing import Literal

from pydantic import BaseModel, Field, field_validator

from lineagewatch.common.near_names import containing
from lineagewatch.events import marks
from lineagewatch.events.facts import Tag
from lineagewatch.events.tags import classifies, says_personal
from lineagewatch.queries.question import A, PagedQuestion
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.profiles import Profile

Classification = Literal["personal", "not_personal", "classified", "unclassified"]

_TYPE_BY_MARK = {
    marks.VIEW: "VIEW",
    marks.DBT_TABLE: "TABLE",
    marks.DBT_INCREMENTAL: "TABLE",
    marks.DBT_SNAPSHOT: "TABLE",
}


class DatasetBrief(BaseModel):
    dataset: str
    type: str | None = Field(description="As events report it: TABLE, VIEW, TEMPORARY and so on.")
    classification: Classification = Field(description="`classified`: its tags do not say whether it is personal.")
    owner: str | None
    co_owners: list[str] = Field([], description="Its further owners.")


def brief(engine: Engine, dataset: str) -> DatasetBrief:
    owner = engine.profiles.owner(dataset)
    return DatasetBrief(
        dataset=dataset,
        type=type_of(engine, dataset),
        classification=classification_of(engine.profiles[dataset]),
        owner=owner.name if owner else None,
        co_owners=list(engine.profiles.co_owners(dataset)),
    )


def is_owned(owners: list[str], name: str | None, words: str | None) -> bool:
    """Tell whether one of the owners has that name, and one has those words in its name. Letter case is ignored."""
    if name and name.lower() not in map(str.lower, owners):
        return False
    return not words or bool(containing(owners, words))


def _owners(engine: Engine, dataset: str) -> list[str]:
    owner = engine.profiles.owner(dataset)
    return [owner.name, *engine.profiles.co_owners(dataset)] if owner else []


def classification_of(profile: Profile) -> Classification:
    if profile.personal:
        return "personal"
    return "not_personal" if profile.not_personal else "classified" if profile.classified_by else "unclassified"


def type_of(engine: Engine, dataset: str) -> str | None:
    if stated := engine.graph.record(dataset).type:
        return stated[2]
    feeds = engine.graph.feeds_into(dataset)
    return min((_TYPE_BY_MARK[mark] for feed in feeds for mark in feed.marks if mark in _TYPE_BY_MARK), default=None)


def overruled(profile: Profile, asserted: Tag) -> bool:
    """Tell whether events overrule a tag of the policy.

    Where events classify a dataset, the policy can only add that it is personal.
    """
    return profile.classified_by == "emitted" and classifies((asserted,)) and not says_personal((asserted,))


def standing_tags(profile: Profile) -> list[Tag]:
    """Return the tags that count, of the dataset and of its columns."""
    return [*profile.emitted_tags, *(tag for tag in profile.asserted_tags if not overruled(profile, tag))]


class DatasetFilter(PagedQuestion[A]):
    tag: list[str] = Field([], description="KEY=VALUE or KEY, on the dataset or on a field. All must match.")
    type: str | None = Field(None, description="A reported type such as `view`, or a scheme such as `s3`.")
    classification: Classification | None = None
    owner: str | None = Field(None, description="The whole name of any of its owners.")
    owner_like: str | None = Field(None, description="Words that the name of one of its owners holds.")

    @field_validator("tag")
    @classmethod
    def _have_keys(cls, tags: list[str]) -> list[str]:
        for tag in tags:
            if not tag.partition("=")[0].strip():
                raise ValueError(f"{tag!r} is not KEY=VALUE or KEY")
        return tags

    @property
    def narrows(self) -> bool:
        return bool(self.tag or self.type or self.classification or self.owner or self.owner_like)

    def passing(self, engine: Engine, dataset: str) -> str | None:
        """Return the dataset if it matches the filters, else None."""
        profile = engine.profiles[dataset]
        if self.classification and self.classification != classification_of(profile):
            return None
        if not all(_has_tag(profile, tag_filter) for tag_filter in self.tag):
            return None
        if (self.owner or self.owner_like) and not is_owned(_owners(engine, dataset), self.owner, self.owner_like):
            return None
        kind = self.type and self.type.upper()
        if kind and kind != type_of(engine, dataset) and not dataset.startswith(f"{kind.lower()}://"):
            return None
        return dataset


def _has_tag(profile: Profile, tag_filter: str) -> bool:
    key, _, value = tag_filter.lower().partition("=")
    key, value = key.strip(), value.strip()
    return any(tag.key == key and value in ("", tag.value.lower()) for tag in standing_tags(profile))
