"""The tables and functions of the catalog, as text."""
