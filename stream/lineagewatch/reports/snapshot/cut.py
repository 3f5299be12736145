"""Which moment a snapshot is of, and which erasures it is for."""

from collections.abc import Sequence
from dataclasses import dataclass

from lineagewatch.rules.engine import Engine

# Up to here all erasures are judged, which costs little, and a dossier has the content hash of the whole snapshot.
_FEW_ERASURES = 10


@dataclass(frozen=True)
class Cut:
    now: int
    chosen: bool = False  # Somebody asked for this time, in place of the present.
    erasures: Sequence[str] = ()  # those that are needed; by default, all

    def evaluate(self, engine: Engine) -> list[str] | None:
        """Evaluate a new engine. If that spares the erasures that are not needed, return the ids of the others."""
        due = engine.erasure_rule.dirty.touched
        only = sorted(set(self.erasures)) if self.erasures and len(due) > _FEW_ERASURES else None
        if only:
            # Those that differ only in case are kept for the hint at a mistyped id.
            wanted = {request_id.casefold() for request_id in only}
            only = sorted({*only, *(request_id for request_id in due if request_id.casefold() in wanted)})
            due.intersection_update(only)
        engine.evaluate(self.now)
        return only
