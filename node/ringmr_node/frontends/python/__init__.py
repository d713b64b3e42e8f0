"""The runtime for Python jobs."""
