"""CouchDB's design documents and views. A view is no job: it is an index that lives beside its documents.

`routes` and `requests` read CouchDB's HTTP API. `frontend` asks every node for its share of the rows, which
is those of the partitions that it indexes, and merges them. On each node, `indexes` has a worker bring the
index up to date from the store's change sequence first, so a query sees every write that ended before it.
"""
