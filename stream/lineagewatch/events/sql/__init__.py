"""Reads the SQL in an event for what it shows of reads and writes. The text itself is never kept.

A script counts by its end: whose rows each name has then. It replaces a table whole with TRUNCATE, DROP, CREATE OR
REPLACE, INSERT OVERWRITE, a rename, a swap, or a DELETE without a condition beside a load.

SQL that cannot be read whole casts doubt on its run's writes if it has a word such as OVERWRITE or DELETE, and on all
its inputs if it may read an older state. One long statement whose SELECT begins within the limit casts none on its
write. An older state of a table that is not among the run's inputs counts for all of them.
"""
