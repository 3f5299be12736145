"""Finds, in a snapshot, the requests that wait for one dataset."""

from lineagewatch.reports.snapshot.read import Snapshot


def waiting_in(snapshot: Snapshot, dataset: str) -> list[str]:
    """Return the ids of the open requests for which the dataset is stale or unverified, by deadline."""
    judged = snapshot.values("SELECT dataset FROM verdicts WHERE dataset = ? LIMIT 1", dataset)
    return snapshot.values(
        "SELECT id FROM erasures JOIN verdicts ON erasure = id "
        "WHERE status = 'open' AND dataset = ? AND state IN ('stale', 'unverified') ORDER BY deadline, id",
        dataset if judged else snapshot.find_dataset(dataset),
    )
