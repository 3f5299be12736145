"""Keeps the requests that are complete, and no longer watched, on disk, until something can touch them.

Invariant: judged afresh, a settled request would end exactly as its record says. Whatever could change that *wakes* it:
it is read back, counts as unjudged, and is judged like any other. Waking too many only costs time. So what this package
does not know wakes all: another release, a key of the policy, a kind of fact.

Example: R1 was complete in March, and is settled in September. Tonight's runs leave it on disk. An event of February
that comes late wakes it, and so does a restore of a table that once had its data.

Only a request's ending is stored, and its verdicts are solved for whoever asks. Only a monitor settles: an export or a
simulation reads the records of its copy, and wakes what its policy and time concern. Whoever makes an ending depend on
something new must add that to `Grounds` or `Waking`.

One request is woken by:

- a fact with its id, a hole that concerns it, or the end of a `keep`;
- a run, inspection, purge or sweep that is dated at its horizon or before;
- a later run that could bring its data back, or move data that it keeps;
- an inspection that finds old versions or backups which should be gone;
- another name, link, classification, `hold`, `writes` or declared copy or recipient of a dataset that it rests on;
- a new personal copy of a source that it keeps.

All are woken by a new or lost source, a gap, the first search of a store, a change of the code in the layers up to
`rules`, and a change of the policy's `erasure`, `aliases`, `laws`, `activities`, `timezone` or `four_eyes`, or of any
`backup`, `recipients` or `transfers`. Owners, purposes, and the times of alerts and of the watch wake none.

These are never settled:

- requests that are open, held, refused or withdrawn;
- those with a word that awaits its second person, or with a run of an erasure job that names no dataset;
- those that a DROP or TRUNCATE opened, and those whose id differs from another only in letter case;
- those whose data stays in old versions under a hold, or keeps going into a backup or a dataset with `expires`;
- those that a search still seeks, while its next sweep could change their assurance.
"""
