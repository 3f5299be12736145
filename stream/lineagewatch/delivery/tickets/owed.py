"""Works out what the ticket system is owed: the difference between what it was told and what holds now."""

from lineagewatch.events.facts import TicketUpdate
from lineagewatch.rules.engine import Engine


def last_updates(engine: Engine) -> dict[str, TicketUpdate]:
    """Return the last message about each request. They are in the facts log, so every replica knows them."""
    last: dict[str, TicketUpdate] = {}
    for update in engine.store.notices.values():
        if isinstance(update, TicketUpdate):
            known = last.setdefault(update.id, update)
            if (update.sequence, update.delivered) > (known.sequence, known.delivered):
                last[update.id] = update
    return last


def owed_updates(engine: Engine, told: dict[str, TicketUpdate], now: int) -> list[TicketUpdate]:
    """Return a message for each request that is complete and not reported so, or was reported so and is not."""
    rule = engine.erasure_rule
    # An emptied table is nobody's ticket.
    statuses = {
        request.id: rule.status(request)
        for request in rule.requests()
        if any(erasing.opened_by != "source_emptied" for erasing in request.erasings)
    }
    owed = []
    for request_id in statuses.keys() | told.keys():
        status, last = statuses.get(request_id), told.get(request_id)
        complete = status == "complete"
        if status == "withdrawn" or (last is None and not complete):
            continue
        if last is None or last.complete != complete:
            owed.append(TicketUpdate(now, request_id, last.sequence + 1 if last else 1, complete))
        elif not last.delivered:
            owed.append(last)
    return sorted(owed, key=lambda update: (update.complete, update.id))
