"""Defaults that the command line shows before the node itself is loaded."""

KEEP_SECONDS = 24 * 3600.0  # An ended job and its unnamed result stay so long.
