# The policy of the monitor in compose.yaml. It reloads this file when you save it.
# `lineagewatch policy init` drafts the entries from the lineage seen so far.
