"""Live GDPR alerts from OpenLineage events. Everything in this package is internal: see docs/compatibility.md."""
