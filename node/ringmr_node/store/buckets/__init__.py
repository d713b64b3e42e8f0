"""A bucket is a name that points to a space of registers, one for each of its keys.

`catalog` keeps the names, and `buckets` reads and writes the keys. Each key is atomic by itself.
"""
