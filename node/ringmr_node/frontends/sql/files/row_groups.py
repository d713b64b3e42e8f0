"""The row groups of a range of a Parquet file."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import pyarrow as pa

from ringmr.data.filesystems.compression import compression_in
from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.formats.binary import HEAD_BYTES
from ringmr.data.formats.in_place import format_in, spans_in
from ringmr.data.formats.parquet import ParquetReader
from ringmr.data.formats.parts import Part, Spanned, table_span
from ringmr.model.file_inputs import FileRange, Reading
from ringmr_node.frontends.sql.files.footers import Footer
from ringmr_node.frontends.sql.model import Skipping
from ringmr_node.frontends.sql.session import may_match


class RowGroups:
    def __init__(self, file: OpenFile, given: FileRange, reading: Reading) -> None:
        self.file = file
        self._given = given
        self._reading = reading
        source = pa.OSFile(os.fsencode(file.local_path)) if file.local_path else file.seekable()
        self.reader = reader = ParquetReader(source, given.file.path, reading.columns)
        self.footer = Footer(reader)
        self.first_rows = list(accumulate((each.num_rows for each in reader.groups), initial=0))
        self.chosen = [
            at
            for at, first in enumerate(reader.first_bytes())
            if reader.groups[at].num_rows and given.start <= min(first, file.size - 1) < given.stop
        ]

    @staticmethod
    def of(file: OpenFile, given: FileRange, reading: Reading) -> "RowGroups | None":
        """None unless it is a Parquet file whose rows are read as they are stored."""
        if format_in(given, reading) != "parquet" or not given.file.has_ranges or given.file.notes:
            return None
        return None if compression_in(given.file.path, file.read_at(0, HEAD_BYTES)) else RowGroups(file, given, reading)

    def example(self) -> pa.Table:
        """A row with all the columns that the file gives. Those that it does not store have their values."""
        schema = self.reader.schema
        nulls = pa.Table.from_arrays([pa.nulls(1, each.type) for each in schema], schema=schema)
        part = Part(0, lambda: iter([table_span(nulls, self._given.file.path, 1)]))
        return next(spans_in(part, self._given, self._reading)).content

    def skip(self, skipping: Skipping) -> None:
        bounds = [[self.footer.bounds(at, name) for name in skipping.names] for at in self.chosen]
        if any(map(any, bounds)):
            self.chosen = [self.chosen[at] for at in may_match(skipping.test, bounds)]

    def parts(self) -> list[Part]:
        return [Part(0, partial(self._spans, at), fetch=self.reader.chunks(at)) for at in self.chosen]

    def _spans(self, group: int) -> Iterator[Spanned]:
        row = self.first_rows[group] + 1
        for table in self.reader.tables([group]):
            yield table_span(table, self._given.file.path, row)
            row += len(table)
