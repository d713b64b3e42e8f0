"""What a node tells its operator: its load, the ring's state and problems, metrics and the log."""
