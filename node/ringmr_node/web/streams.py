"""Streaming stored data out, as lines or as a file that a worker has converted."""

import asyncio
import os
import tempfile
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Literal

from aiohttp import web

from ringmr.data.encoding.blocks import Bytes, Span, unpack
from ringmr.data.formats.export import Concatenation, Style, contents_of
from ringmr.data.formats.json_rows import JSON_ROWS
from ringmr.data.formats.transfer import read_ahead
from ringmr.data.formats.writing import OUTPUTS, check_output
from ringmr.errors import DataLost, DiskFull, NotFound, TooLarge, naming
from ringmr.model.manifest import Block, Manifest
from ringmr_node.node import Node
from ringmr_node.web.calls import Convert, Render, spool
from ringmr_node.web.chunks import stream_chunks
from ringmr_node.web.description import ANY_MEDIA, about
from ringmr_node.web.memory_budget import MEMORY_BUDGET, SMALL_BYTES, Parts
from ringmr_node.web.requests import NODE, flag

_COPIES = 4  # Of a block: two that are loaded, one that is joined, and one in the socket's buffer.
_AS_JSON = (
    "pairs",
    "arrow",
    "orc",
    "avro",
    "warc",
    "delta",
    "iceberg",
)  # Unless asked otherwise.
_CONTENT_TYPES = {
    "text": "text/plain; charset=utf-8",
    "jsonl": "application/x-ndjson; charset=utf-8",
    "json": "application/json",
    "csv": "text/csv; charset=utf-8",
    "tsv": "text/tab-separated-values; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.file",
    "file": "application/octet-stream",
}
FORMAT_BY_MEDIA = {
    _CONTENT_TYPES[format].partition(";")[0]: format for format in ("csv", "tsv", "jsonl", "arrow", "parquet")
}
# What `stream` takes and gives.
FORMAT = {
    "format": about(Literal[OUTPUTS], "By default files come as put, and results as JSON Lines."),
    "rewrite": about(bool, "Write even a single CSV file anew, so that no field can act as a formula."),
}
FILE = {ANY_MEDIA: bytes}
READING = (NotFound, DataLost, TooLarge, DiskFull)


def spool_folder(node: Node) -> tempfile.TemporaryDirectory[str]:
    """For files that pass between the node and a worker. What a crash leaves is cleared at the next start."""
    return tempfile.TemporaryDirectory(dir=node.store.disk.locate("workers"))


async def stream(
    request: web.Request, manifest: Manifest, what: str, format: str | None = None
) -> web.StreamResponse:
    """In the format that is asked for. Otherwise files come as put, and results as JSON Lines."""
    node = request.app[NODE]
    asked = check_output(request.query["format"]) if "format" in request.query else None
    format = format or asked or ("jsonl" if manifest.format in _AS_JSON else manifest.format)
    is_as_put = len(manifest.files) == 1 and format == manifest.format and format in ("csv", "tsv")
    is_as_put &= not flag(request, "rewrite")
    if format in ("json", "csv", "tsv", "parquet", "arrow") and not is_as_put:
        parts: Parts = partial(_converted, node, manifest, what, format)
    else:
        parts = partial(_lines, node, manifest, what, "json" if format == "jsonl" else "text")
    return await send(request, manifest, _CONTENT_TYPES.get(format, _CONTENT_TYPES["text"]), parts)


async def send(
    request: web.Request, manifest: Manifest, content_type: str, parts: Parts
) -> web.StreamResponse:
    """Reply with `parts`, which reads the manifest's blocks."""
    headers = {"Content-Type": content_type}
    if request.method == "HEAD":
        return web.StreamResponse(headers=headers)
    largest = max((block.size for block in manifest.blocks), default=0)
    chunks = request.app[MEMORY_BUDGET].paced(_COPIES * largest if largest > SMALL_BYTES else 0, parts)
    with request.app[NODE].store.leases.holding(manifest.segments):
        return await stream_chunks(request, chunks, headers)


async def load_block(node: Node, block: Block, what: str) -> Bytes:
    with naming(what):
        return await node.store.blocks.load(block)


async def _lines(
    node: Node, manifest: Manifest, what: str, style: Style, depth: int
) -> AsyncGenerator[bytes, None]:
    needs_no_decoding = {"jsonl", "json"} | ({"text", "csv", "tsv", "file"} if style == "text" else set())

    async def load(block: Block) -> list[tuple[Span, Bytes]]:
        data = await load_block(node, block, what)
        if manifest.formats <= needs_no_decoding and unpack(data)[0] != JSON_ROWS:
            return list(contents_of(data, style))
        return list(await node.workers.call(Render(bytes(data), style)))

    joiner = Concatenation()
    async with aclosing(read_ahead(manifest.blocks, load, depth)) as loaded:
        for _ in manifest.blocks:
            yield joiner.join(await anext(loaded))  # No variable holds the block while the client reads.


async def _converted(
    node: Node, manifest: Manifest, what: str, format: str, _: int
) -> AsyncGenerator[bytes, None]:
    with spool_folder(node) as folder:
        blocks, converted = os.path.join(folder, "blocks"), os.path.join(folder, "converted")
        with open(blocks, "wb") as file:
            for block in manifest.blocks:
                await node.store.reclaimer.reclaim(block.size)
                await asyncio.to_thread(spool, file, await load_block(node, block, what))
        sizes = [block.size for block in manifest.blocks]
        schema = manifest.schema if manifest.has_schema else None
        convert = Convert(blocks, sizes, converted, format, schema)
        await node.store.reclaimer.retry_when_full(lambda: node.workers.call(convert), None)
        with open(converted, "rb") as result:
            while part := await asyncio.to_thread(result.read, 8 * SMALL_BYTES):
                yield part
