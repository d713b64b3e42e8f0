"""How a node comes to speak the protocol. All else here is imported when the first client connects."""

from functools import cache
from typing import TYPE_CHECKING

from aiohttp import web

from ringmr_node.frontends.sql.frontend import Sql
from ringmr_node.web.memory_budget import MEMORY_BUDGET
from ringmr_node.web.protocols import PROTOCOLS
from ringmr_node.web.requests import NODE

if TYPE_CHECKING:
    from ringmr_node.frontends.sql.postgres.server import Server

_FIRST_BYTE = b"\0"  # Of the length of a client's first message.


def attach(app: web.Application, sql: Sql) -> None:
    @cache
    def server(token: str) -> "Server":
        from ringmr_node.frontends.sql.postgres.server import Server

        return Server(app[NODE], sql, app[MEMORY_BUDGET], token)

    app.setdefault(PROTOCOLS, {})[_FIRST_BYTE] = lambda caller: server(caller.token).serve(caller)
