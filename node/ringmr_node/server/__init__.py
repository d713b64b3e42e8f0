"""The HTTP face of a node. `process` accepts a request, `app` admits it, and one of the `routes` answers."""
