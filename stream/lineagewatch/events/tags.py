"""Reads what a dataset's tags say about personal data."""

from lineagewatch.events.facts import Tag

_PERSONAL_KEYS = frozenset({"data_category", "special_category", "subject_type"})
CLASSIFYING_KEYS = _PERSONAL_KEYS | {"sensitivity", "pii"}

_PLAIN_NO = frozenset({"false", "no", "n", "none", "0", "off"})
# An alert's suggested fix has this where the value belongs, and people paste it unchanged.
_PLACEHOLDER = "whose_data"


def classifies(tags: tuple[Tag, ...]) -> bool:
    """Tell whether any tag says what kind of data the dataset holds."""
    return any(key in CLASSIFYING_KEYS and value.lower() != _PLACEHOLDER for key, value, _ in tags)


def says_personal(tags: tuple[Tag, ...]) -> bool:
    """Tell whether any tag says that the dataset, or a column of it, is personal."""
    return any(_is_personal(key, value.lower()) for key, value, _ in tags)


def says_not_personal(tags: tuple[Tag, ...]) -> bool:
    """Tell whether a tag says that the dataset is not personal. One harmless column says nothing of its table."""
    return any(not field and _is_denial(key, value.lower()) for key, value, field in tags)


def _is_personal(key: str, value: str) -> bool:
    if value == _PLACEHOLDER:
        return False
    if key == "pii":
        return value not in _PLAIN_NO
    return key in _PERSONAL_KEYS and value != "none"


def _is_denial(key: str, value: str) -> bool:
    return value in _PLAIN_NO if key == "pii" else (key, value) == ("subject_type", "none")
