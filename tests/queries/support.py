"""Events as a source that questions can be put to."""

from contextlib import contextmanager

from lineagewatch.queries.source import FileSource
from tests.support.events import judged


@contextmanager
def source_of(events, policy=None, **options):
    with judged(events, policy, **options) as engine:
        yield FileSource(engine)
