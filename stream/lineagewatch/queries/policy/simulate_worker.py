"""Simulates a policy for a monitor in a process of its own, so that the stream keeps its interpreter and memory."""

import subprocess
import sys
from pathlib import Path

from pydantic import BaseModel

from lineagewatch.common.errors import Unavailable
from lineagewatch.policy.model import Policy
from lineagewatch.queries.policy.simulate import Simulation, compare_judgements, judgement_of
from lineagewatch.queries.source import Freshness
from lineagewatch.rules.engine import Engine
from lineagewatch.state.store import Store


class SimulationJob(BaseModel):
    store: Path  # a private copy
    now: int
    in_force: Policy
    proposed: Policy
    freshness: Freshness


def run_simulation(job: SimulationJob) -> bytes:
    """Return the `Simulation` as JSON."""
    text = job.model_dump_json(exclude_defaults=True).encode()
    child = subprocess.run([sys.executable, "-P", "-m", __name__], input=text, stdout=subprocess.PIPE, check=False)
    if child.returncode:
        raise Unavailable(
            f"the process that simulates ended with code {child.returncode}: "
            "see the monitor's log, and whether it has memory to spare"
        )
    return child.stdout


def _simulate(job: SimulationJob) -> Simulation:
    with Store(job.store, durable=False) as store:
        engine = Engine(store, job.in_force)
        engine.evaluate(job.now)
        before = judgement_of(engine)
        engine.set_policy(job.proposed)
        engine.evaluate(job.now)
        return compare_judgements(before, judgement_of(engine), job.freshness)


if __name__ == "__main__":
    simulation = _simulate(SimulationJob.model_validate_json(sys.stdin.buffer.read()))
    sys.stdout.buffer.write(simulation.model_dump_json().encode())
