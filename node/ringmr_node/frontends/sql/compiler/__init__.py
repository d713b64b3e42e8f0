"""Compiles a query to stages that each run DuckDB's own SQL. It runs in a worker.

statement   the text: parameters, what may be called, which tables are named
grammar     the syntax that is known; all else in DuckDB's parse of the query is refused
binder      that parse to `nodes`, in which every column has a name of its own. It builds on `selects`,
            and those on `sources`, `expressions`, `subqueries` and `terms`, in that order.
            `stars`, `structs`, `pivots` and `summaries` put their constructs in terms of the others
pushdown    filters towards the scans, and the order of joins; pruning drops unused columns
placement   where rows must be for each node to run as it is; `stages` cuts the query there
found       rows that a subjob must compute first: for `pivot_values`, or the steps of a large `recursion`
"""
