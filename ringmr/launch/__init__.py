"""Nodes on this machine: starting them for a while or for good, and finding those that run."""
