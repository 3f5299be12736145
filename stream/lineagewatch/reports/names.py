"""What to say when a user names something that is not there."""

from collections.abc import Iterable
from difflib import get_close_matches

from lineagewatch.errors import UserError


def near_names(name: str, known: Iterable[str]) -> list[str]:
    listed = sorted(known)
    return [one for one in listed if name and name.lower() in one.lower()][:3] or get_close_matches(name[:200], listed)


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    near = near_names(name, known)
    hint = f"; did you mean {' or '.join(near)}?" if near else ""
    return UserError(f"no {kind} is known as {name[:200]!r}{hint}")
