"""Remembers the forms that were carried out, so that a second click records nothing."""

from collections import OrderedDict

_MOST = 10_000


class Outcomes:
    """Holds what to tell the person, by the key of the preview that they confirmed."""

    def __init__(self) -> None:
        self._messages: OrderedDict[str, str] = OrderedDict()

    def get(self, key: str) -> str | None:
        return self._messages.get(key)

    def add(self, key: str, message: str) -> None:
        self._messages[key] = message
        if len(self._messages) > _MOST:
            self._messages.popitem(last=False)
