"""A result, from which a session takes any range of rows as messages.

A worker encodes a block into a file, which the node sends a piece at a time. So a slow client holds one piece
of memory and no worker, however large its result is.
"""

import asyncio
import mmap
from bisect import bisect_left, bisect_right
from collections.abc import AsyncGenerator, Iterator
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from ringmr.model.manifest import Block, segments_of
from ringmr_node.cluster.tasks import quietly
from ringmr_node.frontends.sql.postgres.calls import Encode
from ringmr_node.frontends.sql.postgres.data_types import Column
from ringmr_node.frontends.sql.postgres.protocol import replies
from ringmr_node.frontends.sql.postgres.statements.commands import CopyFormat
from ringmr_node.node import Node
from ringmr_node.web.memory_budget import SMALL_BYTES, MemoryBudget
from ringmr_node.web.streams import load_block

_PIECE_BYTES = 256 << 10  # Or one row, if that is larger.
_BLOCKS_AHEAD = 3  # Being encoded or waiting in their files.
_COPIES = 2  # Of a block in the node's memory, while a worker has it.


class Format(NamedTuple):
    are_binary: list[bool]  # As a Bind gives them.
    copy: CopyFormat | None = None


class TextRows:
    """A few rows that the session makes itself. Text is the same in both formats."""

    def __init__(self, names: list[str], rows: list[list[str]]) -> None:
        self.columns = list(map(Column, names))
        self.count = len(rows)
        self._rows = rows

    async def pieces(self, rows: range, format: Format) -> AsyncGenerator[bytes, None]:
        yield b"".join(replies.text_row(self._rows[at]) for at in rows)


class _Messages:
    def __init__(self, data: bytes | mmap.mmap, count: int) -> None:
        self._data = data
        self._starts = memoryview(data)[len(data) - 8 * (count + 1) :].cast("q")

    def pieces(self, start: int, stop: int) -> Iterator[bytes]:
        """Each ends with a message, so an error can follow any of them."""
        starts = self._starts
        while start < stop:
            end = bisect_left(starts, starts[start] + _PIECE_BYTES, start + 1, stop)
            yield self._data[starts[start] : starts[end]]
            if isinstance(self._data, mmap.mmap):
                self._data.madvise(mmap.MADV_DONTNEED)  # The file keeps the pages, and the node need not.
            start = end


class StoredRows:
    """The blocks stay until it is closed. If a job is named, its result is then deleted."""

    def __init__(
        self, node: Node, budget: MemoryBudget, blocks: list[Block], columns: list[Column], job: str = ""
    ) -> None:
        self.columns = columns  # If there are none, `find_columns` gets them.
        self._node = node
        self._budget = budget
        self._job = job
        self._blocks = [block for block in blocks if block.records] or blocks[:1]
        self._firsts = list(accumulate((block.records for block in self._blocks), initial=0))
        self.count = self._firsts[-1]
        self._format = Format([])
        self._encodings: dict[int, asyncio.Task[_Messages | Exception]] = {}  # By their blocks' places.
        self._lease = ExitStack()
        self._lease.enter_context(node.store.leases.holding(segments_of(blocks)))

    def close(self) -> None:
        self._encodings = {}
        self._lease.close()
        if self._job and segments_of(self._blocks):
            dropping = self._node.engine.job_store.drop_results([self._job], "delivered")
            self._node.ring.supervisor.spawn(quietly(dropping))

    async def find_columns(self, format: Format) -> None:
        """From the first block, which is then ready for whoever reads it in this format."""
        if not self.columns:
            await self._messages(0, format)

    async def pieces(self, rows: range, format: Format) -> AsyncGenerator[bytes, None]:
        if rows.step < 0:
            for row in rows:
                async for piece in self.pieces(range(row, row + 1), format):
                    yield piece
            return
        places = range(bisect_right(self._firsts, rows.start) - 1, bisect_left(self._firsts, rows.stop))
        for at in places if rows else ():
            first, end = self._firsts[at : at + 2]
            messages = await self._messages(at, format)
            for piece in messages.pieces(max(first, rows.start) - first, min(end, rows.stop) - first):
                yield piece

    async def _messages(self, at: int, format: Format) -> _Messages:
        """An encoding runs to its end, since to cancel it would kill a worker that is warmed up."""
        begun, spawn = self._encodings if format == self._format else {}, self._node.ring.supervisor.spawn
        self._format = format
        self._encodings = {
            place: begun.get(place) or spawn(self._encode(block, format))
            for place, block in enumerate(self._blocks[at : at + _BLOCKS_AHEAD], at)
        }
        found = await asyncio.shield(self._encodings[at])
        if isinstance(found, Exception):
            raise found
        return found

    async def _encode(self, block: Block, format: Format) -> _Messages | Exception:
        """An error is for whoever reads these rows, and nobody may come to."""
        node = self._node
        path = Path(node.store.disk.locate("workers"), f"rows-{node.ring.new_id()}")
        try:
            with ExitStack() as stack:
                if block.size > SMALL_BYTES:
                    stack.callback(await self._budget.by_file.take(_COPIES * block.size))
                stack.callback(path.unlink, missing_ok=True)
                data = bytes(await load_block(node, block, "the query's result"))
                call = Encode(data, self.columns, *format, str(path))
                encoded = await node.store.reclaimer.retry_when_full(lambda: node.workers.call(call), None)
                self.columns = encoded.columns
                if encoded.messages:
                    return _Messages(encoded.messages, block.records)
                with path.open("rb") as file:
                    return _Messages(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), block.records)
        except Exception as error:
            return error


Rows = TextRows | StoredRows
