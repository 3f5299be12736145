"""`lineagewatch demo`: the real service and real pipelines, on an embedded broker."""
