"""The route on which another node's connection turns into a link."""

import asyncio

from aiohttp import web

from ringmr.model.http import MISDIRECTED
from ringmr_node.cluster.link import Link
from ringmr_node.cluster.sockets import LINK_PATH, PROTOCOL, TO_HEADER
from ringmr_node.web.description import described
from ringmr_node.web.requests import NODE, error_reply

routes = web.RouteTableDef()


@routes.get(LINK_PATH)
@described({101: None})
async def link(request: web.Request) -> web.StreamResponse:
    """Turn the connection into a link. Only nodes use this."""
    ring, transport = request.app[NODE].ring, request.transport
    if request.headers.get("Upgrade") != PROTOCOL:
        return error_reply(
            400, f"this node speaks {PROTOCOL}, not {request.headers.get('Upgrade', 'plain HTTP'):.40} here"
        )
    # Ids are random, so this also keeps two rings from merging. One that joins names nobody.
    if request.headers.get(TO_HEADER) not in ("", ring.me) or transport is None:
        return error_reply(MISDIRECTED, "another node has this address now")

    def on_frame(link: Link, number: int, payload: memoryview) -> None:
        ring.network.receive(payload, lambda reply: link.write(number, reply) if number else None)

    closed = asyncio.Event()
    link = Link(on_frame, closed.set)
    transport.set_protocol(link)
    link.connection_made(transport)
    transport.write(
        f"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: {PROTOCOL}\r\n\r\n".encode()
    )
    try:
        await closed.wait()
    finally:
        link.close()
        request.protocol.connection_lost(None)  # It no longer hears that from the transport.
    return web.Response()
