"""Routes for clients that cut and read blocks themselves, and so can fail over between any two."""

from aiohttp import web

from ringmr.data.encoding.blocks import BLOCK_BYTES_MAX
from ringmr.errors import DataLost, DiskFull, NotFound
from ringmr.model.manifest import Segment
from ringmr_node.web.description import described
from ringmr_node.web.requests import NODE, held_body, parse

routes = web.RouteTableDef()
_BYTES = "application/octet-stream"
_BLOCK = "/blocks/{segment:[0-9a-f]{8,32}}/{block:[0-9a-f]{1,8}-[0-9a-f]{16}}"


def _name(request: web.Request) -> str:
    return "{segment}/{block}".format_map(request.match_info)


@routes.put(_BLOCK)
@described({204: None}, body={_BYTES: bytes}, errors=[DiskFull])
async def put_block(request: web.Request) -> web.Response:
    """Store three copies of a block, whose name ends in its checksum."""
    async with held_body(request, BLOCK_BYTES_MAX) as block:
        await request.app[NODE].store.blocks.store(_name(request), block, leased=True)
    return web.Response(status=204)


@routes.get(_BLOCK)
@described({200: {_BYTES: bytes}}, errors=[NotFound, DataLost])
async def get_block(request: web.Request) -> web.Response:
    """A block's bytes."""
    return web.Response(body=await request.app[NODE].store.blocks.read(_name(request)), content_type=_BYTES)


@routes.put("/leases/{lease}")
@described({204: None}, body=list[Segment])
async def renew_lease(request: web.Request) -> web.Response:
    """Keep these segments from the collector for a while."""
    request.app[NODE].store.leases.share(request.match_info["lease"], await parse(request, list[Segment]))
    return web.Response(status=204)


@routes.delete("/leases/{lease}")
@described({204: None})
async def end_lease(request: web.Request) -> web.Response:
    """Give a lease back."""
    request.app[NODE].store.leases.release(request.match_info["lease"])
    return web.Response(status=204)
