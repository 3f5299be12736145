"""The parts of one batch of the fold: what it does to datasets, to jobs and to runs."""
