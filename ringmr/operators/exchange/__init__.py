"""Bringing the pairs of each key together, as columns and in bounded memory."""
