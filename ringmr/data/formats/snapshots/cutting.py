"""A table's Parquet files, in the forms that the registry asks for."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import msgspec
import pyarrow as pa

from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.formats.opening import Content
from ringmr.data.formats.parquet import ParquetReader, group_parts, read_parquet
from ringmr.data.formats.parts import Choose, Part
from ringmr.data.formats.snapshots.projection import Projection
from ringmr.data.formats.snapshots.snapshot import FileNotes, table_in
from ringmr.model.file_inputs import FileRange, Reading

_table_in = lru_cache(8)(table_in)


class _TableFileReader(ParquetReader):
    def __init__(self, table: bytes, notes: bytes, source: Any, path: str, choose: Choose) -> None:
        fields = {field.name: field for field in _table_in(table).fields}
        self._fields = [fields[name] for name in choose(list(fields))]
        self._notes = msgspec.msgpack.decode(notes, type=FileNotes)
        super().__init__(source, path, self._stored_names)

    def _stored_names(self, names: list[str]) -> list[str]:
        self._projection = Projection(self._path, self._fields, self._notes, self.file.schema_arrow)
        return self._projection.stored_names

    def row_counts(self) -> list[int]:
        counts, first = [], 0
        for rows in super().row_counts():
            counts.append(rows - self._projection.count_deleted(first, rows))
            first += rows
        return counts

    def tables(self, groups: Sequence[int]) -> Iterator[pa.Table]:
        """The groups follow one another."""
        row = sum(group.num_rows for group in self.groups[: groups[0]]) if groups else 0
        for table in super().tables(groups):
            yield self._projection.apply(table, row)
            row += len(table)


def cut(content: Content, choose: Choose, table: bytes, notes: bytes) -> Iterator[pa.Table]:
    return read_parquet(content, choose, partial(_TableFileReader, table, notes))


def parts(file: OpenFile, given: FileRange, reading: Reading, choose: Choose) -> list[Part]:
    return group_parts(file, given, choose, partial(_TableFileReader, reading.table, given.file.notes))
