"""Reloads the policy file of a running monitor when it changes."""

import logging
from pathlib import Path

from lineagewatch.common.clock import SYSTEM_CLOCK, Clock
from lineagewatch.policy.load import PolicyError, parse_policy, read_policy_text
from lineagewatch.policy.model import Policy

log = logging.getLogger(__name__)

_INTERVAL = 0.5


class PolicyFile:
    """Holds the last good policy. Raises PolicyError if the first version is bad; a later one only sets `error`."""

    def __init__(self, path: Path | None, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._path = path
        self._text = self._seen = read_policy_text(path) if path else ""
        self._looked = self._clock.monotonic()
        self.policy = parse_policy(self._text, str(path)) if path else Policy()
        self.error: str | None = None

    def reload(self) -> bool:
        """Look at the file, and return whether `policy` has changed.

        A file counts once it reads the same twice, since it may be half written.
        """
        if not self._path or self._clock.monotonic() - self._looked < _INTERVAL:
            return False
        self._looked = self._clock.monotonic()
        try:
            before, self._seen = self._seen, read_policy_text(self._path)
            if before != self._seen:
                return False
            if self._seen == self._text:
                self.error = None
                return False
            if not self._seen.strip():
                raise PolicyError(f"{self._path} is empty; write {{}} in it to run with no policy")
            self.policy = parse_policy(self._seen, str(self._path))
        except PolicyError as error:
            if str(error) != self.error:
                log.error("keeping the old policy", extra={"error": str(error)})
            self.error = str(error)
            return False
        self._text, self.error = self._seen, None
        log.info("reloaded the policy", extra={"path": str(self._path)})
        return True
