"""One node's share of a query, from one state of its index."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby, islice
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec

from ringmr.data.documents.extended_json import decoded
from ringmr.data.encoding.text import to_json
from ringmr.disk import check_free_space
from ringmr.errors import DiskFull
from ringmr_node.frontends.couchdb.index.collation import group_prefix
from ringmr_node.frontends.couchdb.index.file import opened
from ringmr_node.frontends.couchdb.index.reducers import Emissions, Reducer, reducer_for
from ringmr_node.frontends.couchdb.index.spans import Span, Spans
from ringmr_node.frontends.couchdb.model import (
    HIGHEST,
    SKIPS_SHOWN,
    WHOLE_KEY,
    Answer,
    Definition,
    Reading,
    Row,
    Skips,
)
from ringmr_node.frontends.scripts.collation import reversing
from ringmr_node.frontends.scripts.texts import in_batches

_PAGE_BYTES = 512 << 10

_Part = tuple[bytes, bytes, Emissions | bytes]  # A group's order and key, with some rows or their reduction.
_decode_parts = msgspec.msgpack.Decoder(list[_Part]).decode


def read(definition: Definition, path: str, share: str, reading: Reading, spill: str) -> Answer | None:
    if not os.path.exists(path):
        return None
    with ExitStack() as stack:
        snapshot = stack.enter_context(ExitStack())
        index = snapshot.enter_context(opened(path))
        indexed, skipped = index.execute("SELECT share, skipped FROM state").fetchone()
        if indexed != share or index.execute("SELECT 1 FROM stale").fetchone():
            return None
        query = "SELECT id, error FROM documents INDEXED BY skipped WHERE error NOT NULL ORDER BY id LIMIT ?"
        skips = Skips(skipped, index.execute(query, [SKIPS_SHOWN]).fetchall() if skipped else [])
        spans, total, offset = Spans(index, None), 0, 0
        if reading.group_level is None:
            low, high = reading.ranges[0] if reading.ranges else (b"", HIGHEST)
            total = spans.count(b"", HIGHEST)
            offset = spans.count(high, HIGHEST) if reading.descending else spans.count(b"", low)
            rows = _rows(index, reading)
        else:
            parts = _first_groups(_parts(index, spans, reading), reading.limit)
            batches = in_batches(parts, _part_bytes, _PAGE_BYTES)
            if definition.built_in is None:
                # The index's log grows while a reader is in it, and a user's function may take any time.
                folder = os.path.dirname(path)
                file = stack.enter_context(SpooledTemporaryFile(4 * _PAGE_BYTES, dir=folder))
                batches = _set_aside(batches, file, folder)
                snapshot.close()
            rows = _groups(batches, reducer_for(definition))
        pages = in_batches(islice(rows, reading.limit), _row_bytes, _PAGE_BYTES)
        return Answer(total, offset, skips, next(pages, []), _spool(pages, spill))


@contextmanager
def _reporting_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DiskFull(f"there is no room for a view's reply: {error}") from None


def _set_aside(batches: Iterator[list[_Part]], file: IO[bytes], folder: str) -> Iterator[list[_Part]]:
    sizes: list[int] = []
    with _reporting_full_disk():
        for data in map(msgspec.msgpack.encode, batches):
            if sizes:
                check_free_space(folder, len(data))
            sizes.append(file.write(data))
        file.seek(0)
    return (_decode_parts(file.read(size)) for size in sizes)


def _spool(pages: Iterable[list[Row]], path: str) -> list[tuple[int, int]]:
    extents = []
    with _reporting_full_disk():
        for data in map(msgspec.msgpack.encode, pages):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            check_free_space(os.path.dirname(path), len(data))
            with open(path, "ab") as file:
                extents.append((file.tell(), file.write(data)))
    return extents


def _order(number: int, place: bytes, reading: Reading) -> bytes:
    return number.to_bytes(4) + (reversing(place) if reading.descending else place)


def _rows(index: sqlite3.Connection, reading: Reading) -> Iterator[Row]:
    direction = "DESC" if reading.descending else "ASC"
    query = f"SELECT * FROM rows WHERE place >= ? AND place < ? ORDER BY place {direction}"
    for number, bounds in enumerate(reading.ranges):
        for place, id, key, value in index.execute(query, bounds):
            text = b'{"id":%b,"key":%b,"value":%b}' % (id, key, value)
            linked = _included(id, value) if reading.include_docs else b""
            yield Row(_order(number, place, reading), text, linked)


def _included(id: bytes, value: bytes) -> bytes:
    """A value that has an `_id` links to that document."""
    linked = decoded(value).get("_id") if value.startswith(b"{") and b'"_id"' in value else None
    return (linked if isinstance(linked, str) else decoded(id)).encode(errors="replace")


def _parts(index: sqlite3.Connection, spans: Spans, reading: Reading) -> Iterator[_Part]:
    level = reading.group_level or 0
    prefix: bytes | None = None
    key = b"null"

    def group_of(place: bytes) -> bytes:
        if prefix is not None and place.startswith(prefix):
            return prefix
        return group_prefix(place, level) if level else b""

    def usable(span: Span) -> bool:
        return span.partial is not None and span.last.startswith(group_of(span.first))

    def key_at(place: bytes, text: bytes | None) -> bytes:
        if not level:
            return b"null"
        text = text or index.execute("SELECT key FROM rows WHERE place = ?", [place]).fetchone()[0]
        return to_json(decoded(text)[:level]) if level < WHOLE_KEY and text.startswith(b"[") else text

    for number, (low, high) in enumerate(reading.ranges):
        for found in spans.cover(low, high, reading.descending, usable):
            if isinstance(found, Span):
                if (group := group_of(found.first)) != prefix:
                    prefix, key = group, key_at(found.first, None)
                yield _order(number, group, reading), key, found.partial or b""
                continue
            for group, run in groupby(found, lambda row: group_of(row[0])):
                if group != prefix:
                    prefix, key = group, b""
                rows = list(run)
                key = key or key_at(rows[0][0], rows[0][2])
                yield _order(number, group, reading), key, rows


def _first_groups(parts: Iterator[_Part], limit: int | None) -> Iterator[_Part]:
    for _, group in islice(groupby(parts, lambda part: part[0]), limit):
        yield from group


def _row_bytes(row: Row) -> int:
    return len(row.text) + len(row.more)


def _part_bytes(part: _Part) -> int:
    content = part[2]
    return len(content) if isinstance(content, bytes) else sum([len(row[3]) + 32 for row in content])


def _groups(batches: Iterator[list[_Part]], reducer: Reducer) -> Iterator[Row]:
    unfinished: list[Row] = []
    for batch in batches:
        reduced = iter(reducer.reduced([content for *_, content in batch if isinstance(content, list)]))
        rows = [
            Row(order, key, each if isinstance(each, bytes) else next(reduced)) for order, key, each in batch
        ]
        groups = [list(run) for _, run in groupby(unfinished + rows, lambda row: row.order)]
        keys = [run[0].text for run in groups]
        partials = reducer.merged(keys, [[row.more for row in run] for run in groups])
        rows = list(map(Row, [run[0].order for run in groups], keys, partials))
        yield from rows[:-1]
        unfinished = rows[-1:]
    yield from unfinished
