"""What to say when a user names something that is not there."""

from collections.abc import Iterable

from lineagewatch.common.errors import UserError
from lineagewatch.common.near_names import near


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    meant = near(name, list(known))
    hint = f"; did you mean {' or '.join(meant)}?" if meant else ""
    return UserError(f"no {kind} is known as {name[:200]!r}{hint}")
