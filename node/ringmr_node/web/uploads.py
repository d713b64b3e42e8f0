"""Cutting a request's body into blocks: as it arrives if that decodes nothing, and otherwise in a worker."""

import asyncio
import io
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Literal, cast

from aiohttp import web

from ringmr.data.encoding.blocks import BLOCK_BYTES, Packed, unpack
from ringmr.data.filesystems.compression import compression_in
from ringmr.data.filesystems.files import Pulled, SourceFile
from ringmr.data.formats import registry
from ringmr.data.formats.batches import not_utf8
from ringmr.data.formats.cutting import Cut, FileCut
from ringmr.data.formats.options import FORMATS, ReadOptions, checked, format_of
from ringmr.data.formats.transfer import upload
from ringmr.errors import BadInput
from ringmr.model.limits import check_expansion
from ringmr.model.manifest import Block, Manifest
from ringmr_node.web.bodies import Body
from ringmr_node.web.calls import CutFile, CutReport, spool
from ringmr_node.web.description import about
from ringmr_node.web.memory_budget import MEMORY_BUDGET
from ringmr_node.web.requests import NODE, flag
from ringmr_node.web.streams import FORMAT_BY_MEDIA, spool_folder

_IN_FLIGHT = 4  # Blocks of one upload. A node with little memory has fewer.
_CUT_HERE = (None, ".gz", ".bz2")  # Other compressions let the file choose how much memory they take.
# What `store_body` takes.
READ_OPTIONS = {
    "format": about(Literal[FORMATS], "By default the file name's extension or the Content-Type tells."),
    "encoding": about(str, "Of the text, if it is not UTF-8."),
    "columns": about(str, "The only columns to read, as in `user,cents`."),
    "with_path": about(str, "The name of a column that gets the file's path."),
    "delimiter": about(str, "For CSV: one character, or `tab`."),
    "quote": about(str, "For CSV: one character, or `none`."),
    "escape": about(str, "For CSV: one character."),
    "header": about(bool, "For CSV: whether the first row names the columns."),
    "skip": about(int, "For CSV: the lines above the header.", ge=0, lt=10**9),
    "types": about(str, "For CSV: `text`, or as in `zip=text,n=int`."),
    "decimal": about(Literal[".", ","], "For CSV: the decimal mark."),
    "dates": about(Literal["dmy", "mdy", "ymd"], "For CSV: the order within a date."),
}


def read_options(request: web.Request, path: str) -> ReadOptions:
    query = request.query
    given: dict[str, object] = {name: query[name] for name in READ_OPTIONS if name in query}
    if "format" not in query and format_of(path) == "text":
        given["format"] = FORMAT_BY_MEDIA.get(request.content_type)
    if query.get("encoding") == "":
        raise BadInput("`encoding` is empty")
    if "header" in query:
        given["header"] = flag(request, "header")
    if "skip" in query:
        if not (query["skip"].isdecimal() and len(query["skip"]) < 10):
            raise BadInput(f"`skip` is a number of lines, not {query['skip']!r:.40}")
        given["skip"] = int(query["skip"])
    return checked(cast(ReadOptions, given), [path])


class _SpooledCut:
    """The blocks that a worker wrote one after another."""

    def __init__(self, report: CutReport, path: str) -> None:
        self.format, self.files, self.schema = report.format, report.files, report.schema
        self.size = sum(size for size, _, _ in report.blocks)
        self._blocks = report.blocks
        self._path = path

    def __iter__(self) -> Iterator[Packed]:
        with open(self._path, "rb") as file:
            for size, records, bounds in self._blocks:
                yield Packed(file.read(size), records, bounds)


def _check_text(block: bytes) -> None:
    encoding, spans = unpack(block)
    for span, content in spans if encoding not in ("arrow", "file") else ():
        try:
            str(content, "utf-8")
        except UnicodeDecodeError as error:
            line = span.line + error.object.count(b"\n", 0, error.start)
            raise BadInput(f"{span.path}, line {line}: {not_utf8(error)}") from None


async def store_body(request: web.Request, path: str, segment: str, appended_to: str | None) -> Manifest:
    node, loop, options = request.app[NODE], asyncio.get_running_loop(), read_options(request, path)
    in_flight = max(2, min(_IN_FLIGHT, request.app[MEMORY_BUDGET].direct.size // (6 * BLOCK_BYTES)))

    check = _check_text if flag(request, "check_text") else None

    async def store(block: Block, data: bytes) -> None:
        await node.store.blocks.store(block.name, data)

    with Body(request) as body, ExitStack() as stack:
        format, start = format_of(path, options["format"]), [await body.start()]
        compression, is_table = compression_in(path, start[0]), registry.FORMATS[format].encoding == "arrow"
        await body.reserve((in_flight + 1) * BLOCK_BYTES, expands=bool(compression) or is_table)

        def pull() -> bytes:
            return (
                start.pop() if start else asyncio.run_coroutine_threadsafe(body.next_chunk(), loop).result()
            )

        # A thread of its own, since a slow client must not hold up one that the disk needs.
        reader, file = ThreadPoolExecutor(1), io.BufferedReader(Pulled(pull))
        stack.callback(reader.shutdown, wait=False)
        off_loop = partial(loop.run_in_executor, reader)
        has_columns = format == "jsonl" and bool(options.get("columns") or "=" in path)
        if format == "file" or (format in ("text", "jsonl") and compression in _CUT_HERE and not has_columns):
            source = SourceFile(
                path,
                request.content_length or 0,
                lambda: nullcontext(file),
                is_stream=True,
                check_size=lambda size: check_expansion(body.sent, size),
            )
            cut: Cut = FileCut([source], options)
        else:
            present = await node.store.datasets.lookup(appended_to, []) if appended_to else None
            folder = stack.enter_context(spool_folder(node))
            copy, blocks = os.path.join(folder, "body"), os.path.join(folder, "blocks")
            with open(copy, "wb") as spooled:
                while data := await off_loop(partial(file.read, BLOCK_BYTES)):
                    await node.store.reclaimer.reclaim(len(data))
                    await off_loop(partial(spool, spooled, data))
            cut_file = CutFile(copy, path, options, present, blocks, body.sent)
            async with request.app[MEMORY_BUDGET].cutting:
                report = await node.store.reclaimer.retry_when_full(lambda: node.workers.call(cut_file), None)
            cut = _SpooledCut(report, blocks)
        nodes = max(1, len(node.ring.view.staying))
        return await upload(cut, segment, nodes, store, off_loop, in_flight, check)
