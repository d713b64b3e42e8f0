"""Front ends. Each turns one kind of request into a logical graph, and owns the code that its tasks run.

A front end's `routes` module has a table `routes`. If it needs more of a node, it also has `attach(app)`.
"""

FRONTENDS = "python", "sql", "streaming", "couchdb", "riak", "mongodb", "backup", "executor"
WARM_UP = "ringmr_node.frontends.python.rehearsal"
