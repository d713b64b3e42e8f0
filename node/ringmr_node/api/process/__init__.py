"""A node as a process: its address, data directory and connections, from start to stop."""
