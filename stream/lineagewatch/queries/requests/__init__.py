"""Erasure requests in batches: registering them, declaring on many, and rehearsing one."""
