"""The row groups of a range of a Parquet file."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import pyarrow as pa

from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.formats.in_place import format_in
from ringmr.data.formats.opening import has_plain_ranges
from ringmr.data.formats.parquet import ParquetReader
from ringmr.data.formats.partitions import folder_fields
from ringmr.data.formats.parts import Part, Spanned, table_span
from ringmr.data.formats.selection import selection_in
from ringmr.model.file_inputs import FileRange, Reading
from ringmr_node.frontends.sql.files.footers import Footer
from ringmr_node.frontends.sql.model import Skipping
from ringmr_node.frontends.sql.session import may_match


class RowGroups:
    def __init__(self, file: OpenFile, given: FileRange, reading: Reading) -> None:
        self.file = file
        self._given = given
        self.selection = selection_in(reading)
        source = pa.OSFile(os.fsencode(file.local_path)) if file.local_path else file.seekable()
        self.reader = reader = ParquetReader(source, given.file.path, self.selection.choose)
        self.footer = Footer(reader, folder_fields(given.file.path).keys() & reading.partitions)
        self.first_rows = list(accumulate((each.num_rows for each in reader.groups), initial=0))
        self.chosen = [
            at
            for at, first in enumerate(reader.first_bytes())
            if reader.groups[at].num_rows and given.start <= min(first, file.size - 1) < given.stop
        ]

    @staticmethod
    def of(file: OpenFile, given: FileRange, reading: Reading) -> "RowGroups | None":
        """None unless it is a Parquet file whose rows are read as they are stored."""
        if format_in(given, reading) != "parquet" or not has_plain_ranges(file, given.file):
            return None
        return RowGroups(file, given, reading)

    def example(self) -> pa.Table:
        """A row with all the columns that the file gives. Those that it does not store have their values."""
        schema = self.reader.schema
        nulls = pa.Table.from_arrays([pa.nulls(1, each.type) for each in schema], schema=schema)
        return self.selection.applied(nulls, self._given.file.path)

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
