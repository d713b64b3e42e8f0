"""PostgreSQL's wire protocol, on the node's one port. Queries go to the SQL front end like any others.

protocol/    bytes to messages and back, and SCRAM. It does no I/O
statements/  a client's text to commands, and the state that those change: settings and the transaction
server       a connection up to its login: TLS, the token, and requests to cancel
session      the messages after that; `executor` runs their commands, and `queries` those that read or write
results      a stored result as messages, which workers make with `encoding/`
catalog/     pg_catalog and information_schema, answered by a worker from `definitions/` and the ring's tables

The event loop never touches a row. It copies bytes that a worker has encoded.
"""
