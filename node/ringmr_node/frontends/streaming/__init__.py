"""Hadoop Streaming."""
