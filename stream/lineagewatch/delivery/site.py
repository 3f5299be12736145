"""Makes the links that notifications carry."""

from dataclasses import dataclass
from urllib.parse import quote

from lineagewatch.alerts.model import Alert


@dataclass(frozen=True)
class Site:
    """One deployment, as its notifications name it."""

    estate: str  # the topic prefix
    base_url: str

    def alert_url(self, alert: Alert) -> str:
        return f"{self.base_url}/alerts/{alert.fingerprint}"

    def erasure_url(self, request_id: str) -> str:
        return f"{self.base_url}/erasure?id={quote(request_id, safe='')}"

    def runbook_url(self, kind: str) -> str:
        return f"{self.base_url}/runbooks/{kind}"
