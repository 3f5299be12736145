"""Makes the links that notifications carry."""

from dataclasses import dataclass

from lineagewatch.alerts.model import Alert


@dataclass(frozen=True)
class Site:
    """One deployment, as its notifications name it."""

    estate: str  # the topic prefix
    base_url: str

    def alert_url(self, alert: Alert) -> str:
        return f"{self.base_url}/alerts/{alert.fingerprint}"

    def runbook_url(self, kind: str) -> str:
        return f"{self.base_url}/runbooks/{kind}"
