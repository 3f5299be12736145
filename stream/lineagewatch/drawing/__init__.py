"""Pictures of directed graphs. This package knows nothing of lineage."""
