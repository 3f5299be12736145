"""Rehearses an erasure, by letting the jobs run on in their rhythm."""
