"""The settings that a draft offers, each with when it would be untrue."""

from typing import NamedTuple


class Offer(NamedTuple):
    line: str
    #: Set for those that can make an erasure read as cleared. No glob offers one beyond the names that lack it.
    untrue_if: str = ""
    suggested: bool = False  # It has a value that lineage implies for one dataset, so no glob offers it.


_NOT_WHOLE = "a job ever appends, or overwrites only a partition or by a condition"

TAGS = Offer("tags: {subject_type: }")
WRITE_MODE = Offer("writes:", f"it says replace and {_NOT_WHOLE}")
REPLACE = Offer("writes: replace", _NOT_WHOLE)
HISTORY = Offer("history:", "the files of old versions outlive this time, as when no VACUUM or expiry is scheduled")
DROP_DELETES = Offer("drop_deletes: true", "the table has a LOCATION of its own, whose files a DROP leaves")
CLEAN_INPUTS = Offer("unreported_inputs: clean", "the load reads a seed, file or backup in which people are not erased")
PURPOSE = Offer("purpose:")
LEGAL_BASIS = Offer("legal_basis:")

OFFERS = (TAGS, WRITE_MODE, REPLACE, HISTORY, DROP_DELETES, CLEAN_INPUTS, PURPOSE, LEGAL_BASIS)
