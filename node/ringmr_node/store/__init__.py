"""Blocks and registers on disk: replication, repair, hand-off and collection."""
