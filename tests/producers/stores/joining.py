"""A whole search, and what the monitor makes of its events together with a pipeline's."""

from lineagewatch.common.times import HOUR, wall_clock
from lineagewatch_emit import search
from tests.producers.stores.seeking import ANN
from tests.rules.support import report
from tests.support.events import erase, micros, run


def completed(kind, sent, source, copy, gone):
    """Tell whether only the recipe and a search close a request for which a job has filled `copy` and `gone`."""
    now = (wall_clock() - micros(0)) / HOUR
    events = [*run("copy", now - 3, [source], [copy, gone]), *erase("DSR-1", now - 2, source)]

    def request():
        search(kind.given, requests={"DSR-1": ANN})
        return report([*events, *sent()], request="DSR-1", now=(wall_clock() - micros(0)) / HOUR)

    before = request()
    assert before.status == "open"
    assert len(before.datasets) == 3, "a dataset has two names"
    kind.erase()
    return request().assurance == "seen"
