"""Protocols other than HTTP on a node's one port. A front end adds one in its `attach`."""

import socket
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web


@dataclass(frozen=True, slots=True)
class Caller:
    """A connection from which nothing has been read. It is ended soon unless its client shows the token."""

    socket: socket.socket  # The protocol closes it.
    tls: ssl.SSLContext | None  # If there is one, the protocol must take nothing of worth without it.
    token: str
    trust: Callable[[], None]  # Call it then. It raises Unavailable if the node has too many clients.


# By a connection's first byte, which is a letter for HTTP and 22 for TLS.
Protocols = dict[bytes, Callable[[Caller], Awaitable[None]]]
PROTOCOLS = web.AppKey("protocols", Protocols)
