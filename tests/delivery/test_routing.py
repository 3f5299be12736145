from datetime import UTC, datetime

import pytest

from lineagewatch.delivery.routing import Router
from lineagewatch.delivery.settings import ReceiverSettings
from lineagewatch.rules.erasure.model import ErasureDetail
from tests.support.inbox import handling


def receiver(name="all", **fields):
    return ReceiverSettings(name=name, type="slack", url="http://127.0.0.1/unused", **fields)


def heard(changes, one=None, *others):
    one = one or receiver()
    router = Router(one, [one, *others])
    return [router.route(change) for change in changes]


def test_an_alerts_life(story):
    changes = [
        story.fire("wh/a"),
        story.fire("wh/a", action="new"),
        story.fire("wh/a", "critical"),
        story.resolve("wh/a"),
    ]
    assert heard(changes) == ["fired", "updated", "escalated", "resolved"]


@pytest.mark.parametrize(
    ("owner", "takers"),
    [("team:Payments-EU", ["all", "payments"]), ("team:crm", ["all", "rest"]), (None, ["all", "rest"])],
)
def test_owners_route_and_the_fallback_takes_the_rest(story, owner, takers):
    everybody = [receiver(), receiver("payments", owners="team:payments*"), receiver("rest", fallback=True)]
    change = story.fire("wh/a", owner=owner)
    assert [one.name for one in everybody if Router(one, everybody).route(change)] == takers


def test_a_warning_that_its_owners_pager_declines_falls_back(story):
    pager = receiver("pager", owners="crm", severity="critical")
    assert heard([story.fire("wh/a", owner="crm")], receiver("rest", fallback=True), pager) == ["fired"]


def test_a_pager_hears_of_an_alert_only_while_it_is_critical(story):
    changes = [story.fire("wh/a"), story.fire("wh/a", "critical"), story.fire("wh/a"), story.resolve("wh/a")]
    assert heard(changes, receiver(severity="critical")) == [None, "fired", "moved", None]


def test_a_new_owner_hears_it_fire_and_the_old_one_does_not_hear_it_resolve(story):
    changes = [story.fire("wh/a", owner="crm"), story.fire("wh/a", owner="risk")]
    assert heard(changes, receiver(owners="crm")) == ["fired", "moved"]
    assert heard(changes, receiver(owners="risk")) == [None, "fired"]


def test_an_ack_is_announced_once_and_its_end_calls_again(story):
    ack = handling()
    changes = [
        story.fire("wh/a"),
        story.fire("wh/a", handling=ack),
        story.fire("wh/a", handling=ack, action="new"),
        story.fire("wh/a"),
    ]
    assert heard(changes) == ["fired", "acknowledged", None, "resumed"]


def test_a_silenced_alert_resolves_once_and_then_flaps_unheard(story):
    silence = handling("silence")
    changes = [
        story.fire("wh/a"),
        story.fire("wh/a", handling=silence),
        story.fire("wh/a", "critical", handling=silence),
    ]
    changes += [story.resolve("wh/a"), story.fire("wh/a", handling=silence), story.resolve("wh/a")]
    assert heard(changes) == ["fired", "silenced", None, "resolved", None, None]


def test_a_missed_deadline_escalates(story):
    lists = {"datasets": [], "steps": [], "rerun": [], "cut": False}
    due = ErasureDetail(deadline=datetime.now(UTC), overdue=False, stale=1, unverified=0, **lists)
    changes = [story.fire("wh/a", "critical", erasure=one) for one in (due, due.model_copy(update={"overdue": True}))]
    assert heard(changes) == ["fired", "escalated"]
