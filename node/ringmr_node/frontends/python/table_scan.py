"""A scan that keeps tables as they are, or that notes their types as it makes rows of them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap
from typing import Any

import pyarrow as pa

from ringmr.data.encoding.blocks import Span
from ringmr.data.formats import arrow
from ringmr.data.formats.block_reader import Batch, span_reader
from ringmr.data.formats.delimited.spans import csv_schema, regular_csv_table
from ringmr.data.formats.tables import arrow_schema
from ringmr.operators.batches.known_types import KnownTypes
from ringmr.operators.batches.pieces import Origin, Piece
from ringmr.operators.batches.running import Gatherer, TableStream
from ringmr.operators.flow.batch_step import ROWS_DEFAULT
from ringmr.operators.flow.elements import Items, Reader
from ringmr.operators.flow.narrow import Place, Transform
from ringmr_node.worker.cursor import TableRows
from ringmr_node.worker.task import Task


def read_noting_types(
    known: KnownTypes, encoding: str, span: Span, content: Any, start: int, stop: int
) -> Iterator[Batch]:
    if encoding == "csv":
        known.add(pa.Table.from_batches([], arrow_schema(csv_schema(span))))
        return span_reader(encoding)(span, content, start, stop)
    known.add(table := _decoded(content))
    return arrow.read_arrow(span, table, start, stop, fine=True)


def read_whole(
    known: KnownTypes, encoding: str, span: Span, content: Any, start: int, stop: int
) -> Iterator[Batch]:
    """One batch of TableRows, unless some record of CSV is bad or has several lines."""
    found = regular_csv_table(span, content) if encoding == "csv" else (_decoded(content), span.line)
    if found is None:
        return read_noting_types(known, encoding, span, content, start, stop)
    table, line = found
    known.add(table)
    rows = TableRows(table.slice(start, min(stop, len(table)) - start))
    return iter([Batch(start, (), rows, span.path or None, line + start)] if rows else [])  # type: ignore[arg-type]


def _decoded(content: Any) -> pa.Table:
    return content if isinstance(content, pa.Table) else arrow.decode(content)


def encoded_pieces(stream: TableStream) -> Iterator[tuple[bytes, list[tuple[Any, ...]]]]:
    """As elements that an exchange can carry to the stage that has the GPUs."""
    for piece in stream.pieces(ROWS_DEFAULT):
        yield arrow.encode(piece.table), list(map(tuple, piece.origins))


class EncodedTables(TableStream):
    def __init__(self, encoded: Items, place: Callable[[Transform], Place]) -> None:
        super().__init__(place)
        self._encoded = encoded

    def pieces(self, size: int) -> Iterator[Piece]:
        for data, origins in self._encoded:
            yield Piece(arrow.decode(data), list(starmap(Origin, origins)))


class ScannedTables(TableStream):
    def __init__(self, task: Task, read: Reader, place: Callable[[Transform], Place]) -> None:
        super().__init__(place)
        self._task = task
        self._read = read

    def pieces(self, size: int) -> Iterator[Piece]:
        task, known = self._task, KnownTypes()
        task.read_table, gatherer = partial(read_whole, known), Gatherer(size, known)
        for batch in task.batches():
            values: Items = task.cursor.walk(batch)
            if not isinstance(batch.values, TableRows):
                yield from gatherer.pieces(self._read(batch, values))
                continue
            while rows := task.cursor.advance(gatherer.wanted):
                gatherer.rows += len(rows)
                lines = (batch.line + rows[0], batch.line + rows[-1]) if batch.path else (None, None)
                yield Piece(
                    batch.values.table.slice(rows.start, len(rows)), [Origin(len(rows), batch.path, *lines)]
                )
