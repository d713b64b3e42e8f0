"""Routes that show the start of a dataset, a result or a bucket, at a cost that does not grow with it."""

from aiohttp import web

from ringmr.data.encoding.items import read_head
from ringmr.errors import Conflict, DataLost, NotFound
from ringmr.model.buckets import Item, Selection
from ringmr.model.manifest import Manifest
from ringmr_node.node import Node
from ringmr_node.server.preview import CELL_LENGTH_MAX, ROWS, PreviewTable, Tabulate, cell
from ringmr_node.web.description import about, described
from ringmr_node.web.requests import NODE, reply
from ringmr_node.web.streams import load_block

routes = web.RouteTableDef()
_READ_BYTES = 8 << 20  # Once so much has been read, a preview makes do with fewer rows.


class Preview(PreviewTable, frozen=True):
    more: bool  # Whether records follow those shown.
    records: int | None = None  # In all, where that is known without counting.


async def _preview(node: Node, manifest: Manifest, what: str) -> Preview:
    if "file" in manifest.formats:
        rows: list[list[str | None]] = [[cell(file.path), str(file.size)] for file in manifest.files[:ROWS]]
        return Preview(["file", "bytes"], rows, len(manifest.files) > ROWS, len(manifest.files))
    blocks, records, size = list[bytes](), 0, 0
    with node.store.leases.holding(manifest.segments):
        async for block in node.store.indirect.each(manifest.blocks):
            if records >= ROWS or size >= _READ_BYTES:
                break
            if block.records:
                blocks.append(bytes(await load_block(node, block, what)))
                records, size = records + block.records, size + block.size
    table = await node.workers.call(Tabulate(blocks, manifest.format == "pairs"))
    return Preview(table.columns, table.rows, manifest.records > len(table.rows), manifest.records)


@routes.get("/datasets/{name:[^/]+}/preview")
@described({200: Preview}, errors=[NotFound, DataLost])
async def preview_dataset(request: web.Request) -> web.Response:
    """The first records of a dataset, as a table of short texts."""
    node, name = request.app[NODE], request.match_info["name"]
    manifest = await node.store.datasets.manifest(name, compact=True)
    return reply(request, await _preview(node, manifest, f"dataset {name!r}"))


@routes.get("/jobs/{id}/preview")
@described({200: Preview}, errors=[NotFound, Conflict, DataLost])
async def preview_result(request: web.Request) -> web.Response:
    """The first records of a job's result, as a table of short texts."""
    node, job = request.app[NODE], request.match_info["id"]
    manifest = await node.jobs.result(job, compact=True)
    return reply(request, await _preview(node, manifest, f"the result of job {job}"))


def _row(item: Item) -> list[str | None]:
    head, body = read_head(item.head), item.body or b""
    # A character takes four bytes at most, so `cell` sees that a longer value goes on.
    start = body[: 4 * CELL_LENGTH_MAX + 4].decode(errors="backslashreplace")
    shown = start if head.is_json or head.charset else f"{len(body):,} bytes"
    return [cell(item.key), cell(shown), cell(head.content_type)]


@routes.get("/buckets/{name:[^/]+}/preview")
@described({200: Preview}, query={"prefix": about(str, "Only keys that begin so.")}, errors=[NotFound])
async def preview_bucket(request: web.Request) -> web.Response:
    """The first keys of a bucket with the start of their values, as a table of short texts."""
    selection = Selection(request.query.get("prefix", "")).checked()
    rows, size = list[list[str | None]](), 0
    async for items in request.app[NODE].store.buckets.scan(
        request.match_info["name"], selection, True, ROWS + 1
    ):
        rows += map(_row, items)
        if (size := size + sum(len(item.body or b"") for item in items)) > _READ_BYTES:
            break
    return reply(
        request, Preview(["key", "value", "type"], rows[:ROWS], len(rows) > ROWS or size > _READ_BYTES)
    )
