"""What the node does for a task that reads or writes a bucket."""
