"""How pages share the engine and the interpreter with the stream."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from lineagewatch.common.errors import Unavailable
from lineagewatch.engine import Engine
from lineagewatch.policy.model import Policy
from lineagewatch.service.judging import FairLock
from lineagewatch.service.serve import Admission
from lineagewatch.state.store import Store
from tests.support.events import erase, facts_of, micros, rebuild
from tests.support.programs import wait_for


def test_a_reader_that_waits_goes_before_a_stream_that_never_rests():
    lock, order = FairLock(), []

    def take(who):
        with lock.turn():
            order.append(who)

    with ThreadPoolExecutor() as pool:
        with lock.turn():
            pool.submit(take, "reader")
            wait_for(lock._next.locked, "the reader to wait")
        take("stream")
    assert order == ["reader", "stream"]


def test_a_reader_gives_up_on_a_stream_that_is_stuck_and_blocks_nobody():
    lock = FairLock()
    with lock.turn(), pytest.raises(Unavailable, match="busy"), lock.turn(patience=0.01):
        pass
    with lock.turn(patience=0.01):
        pass


def test_the_stream_gives_way_in_the_middle_of_its_turn():
    lock = FairLock()

    def read():
        with lock.turn():
            return "read"

    with ThreadPoolExecutor() as pool, lock.turn():
        lock.give_way()
        reading = pool.submit(read)
        wait_for(lock._next.locked, "the reader to wait")
        lock.give_way()
        assert reading.result(10) == "read" and lock._held.locked()


def test_a_view_from_the_middle_of_a_judgement_shows_the_erasure_as_unjudged(tmp_path):
    views = []
    with Store(tmp_path) as store:
        engine = Engine(store, Policy(), meanwhile=lambda: views.append(engine.view()))
        engine.apply(facts_of([*rebuild("copy", 1, "people"), *erase("R1", 2, "people")]))
        engine.evaluate(micros(100))
        views.clear()
        engine.apply(facts_of(rebuild("copy", 3, "people")))
        assert not views, "the rules have not all noticed the batch yet"
        engine.evaluate(micros(100), erasures={"R1"})
        during, after = views[0].erasures, engine.view().erasures
        assert "R1" in during.open and "R1" in during.unjudged and "R1" not in after.unjudged
        assert during.report("R1") == after.report("R1")


def test_pages_take_turns_and_probes_and_posts_do_not():
    async def scenario():
        started, finish = [], asyncio.Event()

        async def app(scope, receive, send):
            started.append(scope["path"])
            await finish.wait()
            if scope["path"] == "/first":
                raise RuntimeError

        admission = Admission(app)
        requests = [("GET", "/first"), ("GET", "/second"), ("GET", "/readyz"), ("POST", "/api/v1/lineage")]
        tasks = [
            asyncio.create_task(admission({"type": "http", "method": method, "path": path}, None, None))
            for method, path in requests
        ]
        await asyncio.sleep(0)
        assert started == ["/first", "/readyz", "/api/v1/lineage"]
        finish.set()
        await asyncio.gather(*tasks, return_exceptions=True)
        assert started[-1] == "/second"

    asyncio.run(scenario())
