"""Reading a Parquet file a block's worth at a time."""

import os
import struct
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.formats.arrow import kept_schema
from ringmr.data.formats.opening import Content, has_plain_ranges, on_disk
from ringmr.data.formats.parts import Choose, Part, Spanned, table_span
from ringmr.data.formats.tables import TABLE_BYTES
from ringmr.errors import BadInput
from ringmr.model.file_inputs import FileRange, Reading

_ROWS_MAX = 16384  # Decoded at a time. The sizes in a file's metadata hide what its dictionaries expand to.


def _intervals(column: pa.Array) -> pa.Array:
    """Arrow leaves Parquet's months, days and milliseconds as bytes."""
    parts = (each and struct.unpack("<III", each) for each in column.to_pylist())
    return pa.array([each and (*each[:2], each[2] * 10**6) for each in parts], pa.month_day_nano_interval())


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise BadInput(f"cannot read {path} as Parquet: {error}") from None


class ParquetReader:
    def __init__(self, source: Any, path: str, choose: Choose = list) -> None:
        """Only the chosen columns are decoded, or one other if none is chosen."""
        self._path = path
        with _blaming(path):
            # Spark's INT96 timestamps would be read as nanoseconds, which wrap outside 1677 to 2262.
            self.file = file = pq.ParquetFile(
                source, buffer_size=1 << 20, coerce_int96_timestamp_unit="us", page_checksum_verification=True
            )
            if twice := [name for name, times in Counter(file.schema_arrow.names).items() if times > 1]:
                raise BadInput(f"{path} has two columns named {twice[0]!r}")
            fields = {each.name: each.remove_metadata() for each in kept_schema(file.schema_arrow)}
            self._names = None
            if (chosen := choose(list(fields))) != list(fields):
                self._names = chosen or list(fields)[:1]
                fields = {name: fields[name] for name in self._names}
            self._spans = [c.path for c in file.schema if c.converted_type == "INTERVAL" and c.path in fields]
            fields |= {name: pa.field(name, pa.month_day_nano_interval()) for name in self._spans}
            self.schema = pa.schema(fields.values())
            self.groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]

    def tables(self, groups: Sequence[int]) -> Iterator[pa.Table]:
        """At least one, so that a file with no rows keeps its columns."""
        chosen = [self.groups[index] for index in groups]
        row_bytes = max((group.total_byte_size // max(1, group.num_rows) for group in chosen), default=0)
        rows = max(1, min(_ROWS_MAX, TABLE_BYTES // (row_bytes + 1)))
        held, size, schema = list[pa.RecordBatch](), 0, self.schema
        with _blaming(self._path):
            has_threads = pa.cpu_count() > 1  # Handing the work to a single other thread doubles its cost.
            for batch in (
                self.file.iter_batches(rows, list(groups), self._names, has_threads) if groups else ()
            ):
                for name in self._spans:
                    batch = batch.set_column(schema.get_field_index(name), name, _intervals(batch[name]))
                held.append(batch.select(schema.names).cast(schema))
                if (size := size + held[-1].nbytes) + held[-1].nbytes > TABLE_BYTES:
                    yield pa.Table.from_batches(held)
                    held, size = [], 0
            if held or not any(group.num_rows for group in chosen):
                yield pa.Table.from_batches(held, schema)

    def row_counts(self) -> list[int]:
        return [group.num_rows for group in self.groups]

    def first_bytes(self) -> list[int]:
        """Of each row group. They never fall, whatever the footer says."""
        starts = (_chunk_start(group.column(0)) if group.num_columns else 0 for group in self.groups)
        return list(accumulate(starts, max))

    def chunks(self, index: int) -> list[tuple[int, int]]:
        """The offsets and sizes of the column chunks that are read in a row group."""
        chunks = map(self.groups[index].column, range(self.groups[index].num_columns))
        return [
            (_chunk_start(chunk), chunk.total_compressed_size)
            for chunk in chunks
            if self._names is None or any(f"{chunk.path_in_schema}.".startswith(f"{n}.") for n in self._names)
        ]


def _chunk_start(chunk: Any) -> int:
    return max(0, int(chunk.dictionary_page_offset or chunk.data_page_offset))


NewReader = Callable[[Any, str, Choose], ParquetReader]


def read_parquet(
    content: Content, choose: Choose = list, new: NewReader = ParquetReader
) -> Iterator[pa.Table]:
    with on_disk(content) as raw:
        reader = new(raw, content.path, choose)
        yield from reader.tables(range(len(reader.groups)))


def names(path: str, file: OpenFile, choose: Choose) -> None:
    ParquetReader(file.seekable(), path, choose)


def parts(file: OpenFile, given: FileRange, reading: Reading, choose: Choose) -> list[Part] | None:
    return group_parts(file, given, choose, ParquetReader) if has_plain_ranges(file, given.file) else None


def group_parts(file: OpenFile, given: FileRange, choose: Choose, new: NewReader) -> list[Part]:
    """The row groups whose first bytes are in the range."""
    path = given.file.path
    reader = new(
        pa.OSFile(os.fsencode(file.local_path)) if file.local_path else file.seekable(), path, choose
    )

    def spans(groups: list[int], row: int) -> Iterator[Spanned]:
        for table in reader.tables(groups):
            yield table_span(table, path, row)
            row += len(table)

    rows = reader.row_counts()
    if not any(rows):
        return [] if given.start else [Part(0, partial(spans, [], 1), 0)]
    places = enumerate(zip(reader.first_bytes(), accumulate(rows, initial=1), strict=False))
    return [
        Part(rows[at], partial(spans, [at], row), rows[at], () if file.local_path else reader.chunks(at))
        for at, (first, row) in places
        if rows[at] and given.start <= min(first, file.size - 1) < given.stop
    ]
