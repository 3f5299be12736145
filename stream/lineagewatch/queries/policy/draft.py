"""A policy to fill in. As drafted it loads and asserts nothing: every value is left to a person."""

from collections.abc import Iterator

from pydantic import Field

from lineagewatch.policy.patterns import policy_key
from lineagewatch.queries.policy.gaps import DatasetGap, Gaps, JobGap, find_gaps
from lineagewatch.queries.policy.reach import Reach
from lineagewatch.queries.question import Answer, Question
from lineagewatch.queries.source import Freshness, QuerySource
from lineagewatch.rules.purpose.stated import LEGAL_BASES

_LONGEST_PLAIN_KEY = 1000  # YAML allows 1,024 characters, unless the key follows a `?`.

_HEAD = """\
# A Lineagewatch policy, drafted from the lineage seen so far. The most consequential entries come first.
# It asserts nothing yet: remove the # before a setting, and give it a value. A key may be a glob, such as
# "warehouse/crm.*", and for each setting the first match wins. What a policy in use already says is left out.
# Check your edits with `lineagewatch policy check FILE`.

controller:
  # name:
  # contact:

erasure:
  # The jobs that delete a person's rows, unless they send the lineagewatch_erasure facet.
  # jobs: []
"""
_ABOUT_DATASETS = """\
# Unclassified datasets: {unclassified:,}. Datasets with an unknown write mode: {unknown:,}.
#   tags     subject_type says whose data it holds, such as customer, or none if it is not personal.
#   writes   replace if EVERY write replaces the whole dataset, view if it stores nothing, else append.
#            A wrong replace or view makes erasures read as cleared. If in doubt, leave it out.
#   ignore   true for scratch data that needs no classification.
datasets:"""
_ABOUT_JOBS = """\
# Jobs without a purpose or a legal basis: {count:,}. Only those that touch personal data need them.
#   legal_basis   one of {bases}
jobs:"""


class Draft(Answer):
    draft: str = Field(description="A policy file.")


class DraftQuestion(Question[Draft]):
    path = "/api/v1/policy/draft"

    def answer(self, source: QuerySource, freshness: Freshness) -> Draft:
        with source.reading() as engine:
            gaps = find_gaps(engine)
        return Draft(basis=freshness, draft=_draft(gaps))


def _one_line(text: str) -> str:
    """Escape what is not printable. YAML knows several line breaks, and a name must not end a comment or key."""
    return (
        text
        if text.isprintable()
        else "".join(character if character.isprintable() else f"\\U{ord(character):08x}" for character in text)
    )


def _entry(name: str, notes: list[str | None], settings: list[str]) -> Iterator[str]:
    key = _one_line(policy_key(name))
    yield ""
    yield "  # " + _one_line(" ".join(filter(None, notes)))
    yield from [f"  {key}:"] if len(key.encode()) <= _LONGEST_PLAIN_KEY else [f"  ? {key}", "  :"]
    yield from (f"    # {setting}" for setting in settings)


def _downstream(reach: int, exact: bool) -> str:
    amount = f"{reach:,}" if exact else f"About {reach:,}"
    noun = "dataset" if reach == 1 else "datasets"
    return f"{amount} {noun} downstream." if reach else "Nothing downstream."


def _dataset(gap: DatasetGap, downstream: str) -> Iterator[str]:
    writers = ", ".join(gap.silent_writers[:2]) + (" and others" if len(gap.silent_writers) > 2 else "")
    notes = [
        "An erasure waits for its write mode." if gap.blocks_erasure else None,
        "Personal." if gap.personal else "Personal data lies upstream." if gap.below_personal else None,
        downstream,
        writers and f"Written by {writers}.",
        gap.owner and f"Owner: {gap.owner}.",
    ]
    settings = []
    if gap.unclassified:
        settings.append("tags: {subject_type: }")
    if writers:
        settings.append("writes:")
    return _entry(gap.name, notes, settings)


def _job(gap: JobGap, downstream: str) -> Iterator[str]:
    notes = [
        "It used to send a purpose. Put that back in the job: the policy cannot stand in." if gap.dropped else None,
        gap.personal_dataset and f"Touches personal data ({gap.personal_dataset}).",
        downstream,
        gap.owner and f"Owner: {gap.owner}.",
    ]
    settings = []
    if gap.lacks_purpose:
        settings.append("purpose:")
    if gap.lacks_basis:
        settings.append("legal_basis:")
    return _entry(gap.name, notes, [] if gap.dropped else settings)


def _draft(gaps: Gaps) -> str:
    below = Reach(gaps.downstream)
    dataset_reach = {gap.name: below.count([gap.name]) for gap in gaps.datasets}
    job_reach = {gap.name: below.count(gap.datasets) for gap in gaps.jobs}
    datasets = sorted(
        gaps.datasets,
        key=lambda gap: (
            not gap.blocks_erasure,
            not (gap.personal or gap.below_personal),
            -dataset_reach[gap.name],
            gap.name,
        ),
    )
    jobs = sorted(
        gaps.jobs, key=lambda gap: (not gap.personal_dataset, -job_reach[gap.name], -len(gap.datasets), gap.name)
    )
    unclassified = sum(gap.unclassified for gap in datasets)
    unknown = sum(bool(gap.silent_writers) for gap in datasets)
    lines = [_HEAD, _ABOUT_DATASETS.format(unclassified=unclassified, unknown=unknown)]
    for dataset in datasets:
        lines += _dataset(dataset, _downstream(dataset_reach[dataset.name], below.exact))
    lines += ("", _ABOUT_JOBS.format(count=len(jobs), bases=", ".join(LEGAL_BASES)))
    for job in jobs:
        lines += _job(job, _downstream(job_reach[job.name], below.exact))
    return "\n".join(lines) + "\n"
