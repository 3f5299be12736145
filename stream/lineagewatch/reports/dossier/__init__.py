"""The dossier of one erasure request."""
