"""Follows erased data through event time, and says which datasets still hold it.

`openings` and `requests` say which requests there are, and `solver` where their data is. `explain` turns that into
verdicts, and judges old versions, since ordinary readers do not get them. `incremental` and `settled` only save work.
The other modules each say what one kind of evidence or duty means for a request.
"""
