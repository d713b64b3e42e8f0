"""Calling a job's functions when a plain call will not do: awaited, several at once, paced, or retried.

A step asks once for each task whether it needs any of this, so other jobs pay nothing for each record.
"""
