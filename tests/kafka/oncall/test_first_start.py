from tests.support.estate import Estate
from tests.support.events import dataset, run
from tests.support.inbox import SECRET, Inbox
from tests.support.monitor import Monitor
from tests.support.programs import wait_for
from tests.support.stack import Alertmanager

NAMESPACES = ("crm", "lake", "risk", "web")


def test_ten_thousand_unclassified_datasets_make_one_notification_a_namespace(brokers, tmp_path):
    estate, people = Estate(brokers), dataset("crm/people", tags={"subject_type": "customer"})
    events = run("copy", 0, [people], ["risk/scores"], purpose=("scoring", "contract"))
    names = [f"{NAMESPACES[number % 4]}/t{number}" for number in range(9999)]
    for start in range(0, len(names), 100):
        events += run(f"load-{start}", 0, writes=names[start : start + 100])
    estate.create_topics()
    estate.produce(events)
    with Inbox() as inbox, Alertmanager(tmp_path, inbox, wait="30s") as alertmanager:
        receivers = [
            {"name": "hook", "type": "webhook", "url": f"{inbox.url}/hook", "secret": SECRET},
            {"name": "team", "type": "slack", "url": f"{inbox.url}/team"},
        ]
        with Monitor(estate, tmp_path, alertmanager=alertmanager.url, receivers=receivers):
            hook, team, chat = (inbox.wait(4, path) for path in ("/hook", "/team", "/chat"))
            [page] = wait_for(lambda: inbox.taken("/pager"), "the page")
    assert sorted((one["namespace"], one["page"]) for one in hook) == [(one, one == "risk") for one in NAMESPACES]
    assert sum(len(one["changes"]) for one in hook) == 10_000
    assert len(team) == len(chat) == 4
    assert sum(len(one["alerts"]) for one in chat) == 10_000
    assert [alert["labels"]["subject"] for alert in page["alerts"]] == ["risk/scores"]
