"""A Python job as a graph of steps, and its compilation to stages."""
