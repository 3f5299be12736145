"""Drafts a policy from the lineage, and reviews one."""
