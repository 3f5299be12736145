"""The recipients whom Art. 19 wants told of an erasure. Only the policy knows them."""

from pydantic import BaseModel, Field

from lineagewatch.policy.model import Disclosure
from lineagewatch.policy.patterns import Patterns, PolicyIndex
from lineagewatch.reports.model import Cell, Note, Table, in_brief, plain
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.model import ErasureReport

_USES = (
    "SELECT DISTINCT job, dataset FROM job_datasets SEMI JOIN (SELECT unnest(?::VARCHAR[]) AS dataset) USING (dataset)"
)
_MOST_UP_FRONT, _MOST_NAMED = 15, 3


class Recipient(BaseModel):
    name: str
    through: list[str] = Field(description="The jobs and listed activities for which the policy names it.")
    datasets: list[str]


class Recipients(BaseModel):
    to_notify: list[Recipient]
    not_stated_for: list[str] = Field(description="Jobs and activities on the data whose recipients nobody stated.")


def read_recipients(snapshot: Snapshot, erasure: ErasureReport) -> Recipients:
    """Return the recipients of each job or listed activity that has ever read or written a dataset with the data."""
    policy, index = snapshot.policy, PolicyIndex(snapshot.policy)
    holding = {*erasure.erased, *(name for verdict in erasure.datasets for name in verdict.path)}
    holding -= {verdict.dataset for verdict in erasure.datasets if verdict.reason == "not_personal"}
    users: list[tuple[str, Disclosure, list[str]]] = [
        (job, index.job(job), [use["dataset"] for use in uses])
        for job, uses in snapshot.grouped("job", _USES, sorted(holding)).items()
    ]
    aliases = {verdict.dataset: verdict.aliases for verdict in erasure.datasets}
    for activity in policy.activities:
        patterns = Patterns([*activity.reads, *activity.writes], of_datasets=True)
        if used := [name for name in holding if patterns.matching([name, *aliases.get(name, ())])]:
            users.append((activity.name, activity, used))
    through: dict[str, set[str]] = {}
    datasets: dict[str, set[str]] = {}
    unstated = []
    for user, own, used in users:
        named = policy.recipients if own.recipients is None else own.recipients
        transfers = policy.transfers if own.transfers is None else own.transfers
        if named is None:
            unstated.append(user)
        for name in (*(named or ()), *(transfer.recipient or transfer.country for transfer in transfers or ())):
            through.setdefault(name, set()).add(user)
            datasets.setdefault(name, set()).update(used)
    return Recipients(
        to_notify=[
            Recipient(name=name, through=sorted(through[name]), datasets=sorted(datasets[name]))
            for name in sorted(through)
        ],
        not_stated_for=sorted(unstated),
    )


def recipients_cell(recipients: Recipients, say: Words) -> Cell:
    """Name the recipients in brief, for the first page."""
    names = [recipient.name for recipient in recipients.to_notify]
    cell = plain(in_brief(names, _MOST_UP_FRONT, say), origin="asserted")
    if unstated := len(recipients.not_stated_for):
        cell += plain(say("Jobs on this data whose recipients are not stated: {count}", count=unstated), tone="warn")
    return cell or plain(say("none"), tone="quiet")


def recipients_blocks(recipients: Recipients, say: Words) -> list[Table | Note]:
    rows = [
        [
            plain(recipient.name, origin="asserted"),
            plain(in_brief(recipient.through, _MOST_NAMED, say)),
            plain(in_brief(recipient.datasets, _MOST_NAMED, say)),
        ]
        for recipient in recipients.to_notify
    ]
    table = Table([say("Recipient"), say("Through"), say("Datasets")], rows, say("The policy names no recipient."))
    blocks: list[Table | Note] = [table]
    if recipients.not_stated_for:
        names = in_brief(recipients.not_stated_for, _MOST_UP_FRONT, say)
        blocks.append(Note(say("The policy does not state the recipients of: {names}", names=names)))
    if rows:
        blocks.append(Note(say("Lineage does not show whether a recipient has been told."), "quiet"))
    return blocks
