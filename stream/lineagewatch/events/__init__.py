"""OpenLineage events in, small versioned facts out."""
