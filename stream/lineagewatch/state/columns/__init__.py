"""Keeps what was ever said of a dataset's columns: a copy outlasts the job and the tags that told of it."""
