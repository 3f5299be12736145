"""What a dataset's tags say about personal data."""

from lineagewatch.events.facts import Tag

_PERSONAL_KEYS = frozenset({"data_category", "special_category", "subject_type"})
CLASSIFYING_KEYS = _PERSONAL_KEYS | {"sensitivity", "pii"}


def classifies(tags: tuple[Tag, ...]) -> bool:
    return any(key in CLASSIFYING_KEYS for key, _, _ in tags)


def says_personal(tags: tuple[Tag, ...]) -> bool:
    return any(
        value.lower() != "none" if key in _PERSONAL_KEYS else key == "pii" and value.lower() in ("true", "yes")
        for key, value, _ in tags
    )


def says_not_personal(tags: tuple[Tag, ...]) -> bool:
    """One harmless column says nothing of the table, so tags on fields do not count."""
    return any(
        not field and (key, value.lower()) in (("subject_type", "none"), ("pii", "false")) for key, value, field in tags
    )
