"""From when a dataset holds the data to its state now."""

from lineagewatch.rules.erasure.solver.intervals import BEST, WORST
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.profiles import Profiles
from lineagewatch.state.timeline import last_tick


def holders(propagation: Propagation, profiles: Profiles, now: int) -> dict[str, str]:
    """The datasets that hold the data now, each with its state or, as it gets none, "temporary".

    Data that an event dated ahead of the clock puts in counts at once. Its removal waits for the clock.
    """
    tick, best = last_tick(now), propagation.holds[BEST]
    states = {}
    for name, holds in propagation.holds[WORST].items():
        if holds[-1] > tick:
            profile = profiles[name]
            if profile.temporary:
                states[name] = "temporary"
            elif profile.settings.hold or profile.passes_nothing_on:
                states[name] = "exempt"
            else:
                states[name] = "stale" if name in best and best[name][-1] > tick else "unverified"
    return states
