"""Readers of OpenLineage facets."""
