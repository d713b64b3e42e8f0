"""Blocks never change, so they need replicas and repair, but no agreement.

A block's name has its placement hash and its checksum, so any node can find a replica and verify it.
"""
