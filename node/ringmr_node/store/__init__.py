"""Durable data: immutable blocks, and linearizable registers that name them as datasets and buckets.

A write is acknowledged once every replica has synced it. A segment is the blocks of one upload or result, or
the keys of one bucket. It stays while a register refers to it or a lease is on it, and is then collected.
"""
