"""Finds what opens an erasure: a run, an operator's word, or an emptied dataset."""
