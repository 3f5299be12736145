"""Runs a property on the same random cases everywhere. Hypothesis picks other seeds whenever the source changes."""

import os
from functools import wraps
from inspect import Signature, signature
from random import Random


def for_seeds(count):
    """Call the test with `random` for that many seeds. EXAMPLES sets the count, and FIRST_SEED the start."""

    def decorate(check):
        @wraps(check)
        def test(**fixtures):
            first = int(os.environ.get("FIRST_SEED", 0))
            for seed in range(first, first + int(os.environ.get("EXAMPLES", count))):
                try:
                    check(random=Random(seed), **fixtures)
                except Exception as error:
                    error.add_note(f"Repeat it with FIRST_SEED={seed} EXAMPLES=1")
                    raise

        fixtures = [one for one in signature(check).parameters.values() if one.name != "random"]
        test.__signature__ = Signature(fixtures)
        return test

    return decorate
