"""A view's index on one node: keeping it up to date, and reading it."""
