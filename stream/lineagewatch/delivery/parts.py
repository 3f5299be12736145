"""Bounds the size of a webhook's requests, without leaving out any change."""

from collections.abc import Iterator

from lineagewatch.delivery.notifications import Notice, Notification, headlines, id_of


def in_parts(notification: Notification, most_bytes: int) -> list[Notification]:
    """Return the notification as it is if its changes fit that many bytes. Else abridge it and, if need be, cut it."""
    if sum(map(_size, notification.changes)) <= most_bytes:
        return [notification]
    shares: list[list[Notice]] = []
    room = 0
    for notice in _abridged(notification.changes):
        if (size := _size(notice)) > room:
            shares.append([])
            room = most_bytes
        shares[-1].append(notice)
        room -= size
    # The page goes with the first alert that is a reason for it.
    reasons = {notice.fingerprint for notice in headlines(notification.changes) if notice.pages}
    paging = next((share for share in shares if any(notice.fingerprint in reasons for notice in share)), None)
    return [
        notification.model_copy(
            update={"id": id_of(share), "changes": share, "page": share is paging, "part": part, "parts": len(shares)}
        )
        for part, share in enumerate(shares, 1)
    ]


def _size(notice: Notice) -> int:
    return len(notice.model_dump_json().encode()) + 1


def _abridged(notices: list[Notice]) -> Iterator[Notice]:
    """Keep the lists of datasets and steps only for the first erasure that waits for each table."""
    tables = set()
    for notice in notices:
        detail = notice.alert.erasure
        if detail is None or detail.waits_for not in tables:
            tables.add(notice.alert.waits_for)
            yield notice
            continue
        without_lists = detail.model_copy(
            update={
                "datasets": [],
                "steps": [],
                "cut": True,
                "datasets_omitted": detail.datasets_omitted + len(detail.datasets),
                "steps_omitted": detail.steps_omitted + len(detail.steps),
            }
        )
        yield notice.model_copy(update={"alert": notice.alert.model_copy(update={"erasure": without_lists})})
