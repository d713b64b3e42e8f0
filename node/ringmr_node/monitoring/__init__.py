"""What a node tells its operator: its load, the ring's state and problems, metrics and the log.

It only observes, and no decision of the ring depends on it. Only `status` asks other nodes.
"""
