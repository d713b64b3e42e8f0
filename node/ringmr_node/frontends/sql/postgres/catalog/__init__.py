"""pg_catalog and information_schema: enough of them for clients to find tables, columns and types.

A query of the catalog is no job. A worker rewrites it for DuckDB, and runs it over views of the Facts.
"""
