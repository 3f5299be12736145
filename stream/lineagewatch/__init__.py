"""Live GDPR alerts from OpenLineage events. All of this package is internal: see docs/reference/compatibility.md."""
