"""Buckets: a name that points to a space of registers."""
