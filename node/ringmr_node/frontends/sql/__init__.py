"""Queries: their compiler, and the runtime in which each task is one DuckDB statement over Arrow inputs."""
