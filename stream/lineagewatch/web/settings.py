"""The settings of the HTTP server."""

from pydantic import BaseModel


class WebSettings(BaseModel):
    listen: str = "127.0.0.1:9480"
    external_url: str | None = None

    @property
    def base_url(self) -> str:
        """Where links in notifications point."""
        return (self.external_url or f"http://{self.listen}").rstrip("/")
