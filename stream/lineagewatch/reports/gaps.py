"""Translates the descriptions of gaps. The facts log keeps them in English, so they are told by their form."""

import re

from lineagewatch.reports.words import Words

NOT_CAUGHT_UP = "The monitor had not caught up, so the latest events may be missing: {cause}"
GAP_TEXTS = (
    "the lineage topic was recreated or replaced (now {topic}, id {id}): "
    "events that the old one still held unread are lost",
    "{topic}, partition {partition}: offsets {first} to {last} expired or were skipped before they were read",
    "{topic}, partition {partition}: the events before offset {offset} were read once, but the facts topic does not "
    "hold them: it was recreated or cut",
    "{topic}: the records before offset {offset} were deleted before this replica read them",
    "{topic}, offset {offset} holds no facts, and was skipped",
    NOT_CAUGHT_UP,
    # Its usual causes.
    "{count} records of facts to fold",
    "{count} events await ingest",
    "waiting for Kafka",
)
_FORMS = {text: re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+?)", re.escape(text)) for text in GAP_TEXTS}


def gap_in_words(description: str, say: Words) -> str:
    """Translate a gap's description. Other text, such as a broker's own error, stays as it is."""
    for text, form in _FORMS.items():
        if match := re.fullmatch(form, description):
            values = match.groupdict()
            if "cause" in values:
                values["cause"] = gap_in_words(values["cause"], say)
            if "count" in values:
                values["count"] = values["count"].replace(",", "")  # In German, that is the decimal sign.
            return say(text, **values)
    return description
