"""The tags that a dataset's copies of personal columns imply. They classify nothing until somebody accepts them."""

import json
from collections.abc import Sequence

from lineagewatch.rules.tracing.trace import Trace

_MOST_TRAILS = 3


def suggested_tags(copies: Sequence[Trace]) -> str:
    """Return the tags of the columns' origins, as a YAML mapping on one line."""
    values: dict[str, list[str]] = {}
    for key, value, _ in sorted({tag for trace in copies for tag in trace.tags}):
        values.setdefault(key, []).append(value)
    pairs = (
        f"{key}: {json.dumps(listed if len(listed) > 1 else listed[0], ensure_ascii=False)}"
        for key, listed in values.items()
    )
    return f"{{{', '.join(pairs)}}}"


def trails(copies: Sequence[Trace]) -> str:
    """Return the ways by which the first few columns came."""
    listed = "; ".join(trace.in_words() for trace in copies[:_MOST_TRAILS])
    return f"{listed}; and {len(copies) - _MOST_TRAILS:,} more" if copies[_MOST_TRAILS:] else listed
