"""One file of an output folder: writing chunks into it, and reading them back."""

import csv
import io
import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import IO, Any, cast

from ringmr.data.filesystems.compression import COMPRESSIONS, compressing, decompressed
from ringmr.data.filesystems.files import Pulled
from ringmr.data.folders.chunks import DELIMITERS, Chunk
from ringmr.data.formats.delimited.dialect import head_of
from ringmr.data.formats.delimited.formulas import unguarded
from ringmr.data.formats.writing import TableWriter, csv_lines
from ringmr.errors import BadInput, Conflict
from ringmr.extras import require
from ringmr.model.folders import is_own_part
from ringmr.model.schema import Schema

_ROWS_AT_A_TIME = 4096  # Of CSV.
_HEAD_BYTES = 1 << 20  # So much of a CSV file shows its delimiter and its header.


class _Unclosed(io.RawIOBase):
    """Compressors close the file that they are given. This also counts what reaches it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.size = 0
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.size += (size := self._file.write(data))
        return size


class PartWriter:
    def __init__(
        self, file: IO[bytes], format: str, compression: str, schema: Schema, is_for_hadoop: bool = False
    ) -> None:
        """`compression` is Parquet's codec, or else an extension."""
        self.schema = schema
        self._delimiter = DELIMITERS.get(format)
        self._raw = _Unclosed(file)
        self._file: Any = cast(Any, self._raw)
        self._tables = None
        if format == "parquet":
            require("pyarrow", "Parquet output")
            from ringmr.data.formats.tables import arrow_schema

            self._tables = TableWriter(self._file, arrow_schema(schema), format, compression)
        elif compression:
            self._file = compressing(self._file, compression, is_for_hadoop)
        if self._delimiter:
            self._file.write(csv_lines([schema], self._delimiter))

    @property
    def size(self) -> int:
        """So far, without what is buffered."""
        return self._raw.size

    def write(self, chunk: Chunk) -> None:
        if self._tables:
            self._tables.write(chunk.table(self.schema))
        elif not self._delimiter or list(chunk.schema) == list(self.schema):
            self._file.write(chunk.body)
        else:
            places = list(map({name: at for at, name in enumerate(chunk.schema)}.get, self.schema))
            rows = _rows(io.BytesIO(chunk.body), self._delimiter) if chunk.schema else [[]] * chunk.records
            cells = ([None if at is None else row[at] for at in places] for row in rows)
            self._file.write(csv_lines(cells, self._delimiter))

    def flush(self) -> None:
        """End the row group, which frees its memory."""
        if self._tables:
            self._tables.flush()

    def close(self) -> None:
        (self._tables or self._file).close()


def _rows(file: IO[bytes], delimiter: str, encoding: str = "utf-8") -> Iterator[list[str]]:
    csv.field_size_limit(sys.maxsize)
    return csv.reader(io.TextIOWrapper(file, encoding, newline=""), delimiter=delimiter)


def _plain(file: IO[bytes], compression: str | None) -> IO[bytes]:
    if not compression:
        return file
    head = file.read(16)
    file.seek(0)
    pieces = filter(None, decompressed(file, COMPRESSIONS[compression], head))
    return io.BufferedReader(Pulled(lambda: next(pieces, b"")))


def chunks_in(file: IO[bytes], format: str, compression: str, schema: Schema) -> Iterator[Chunk]:
    """Of a table that a PartWriter wrote with these arguments."""
    if format == "parquet":
        import pyarrow.parquet as pq

        with closing(pq.ParquetFile(file)) as parquet:
            for group in range(parquet.num_row_groups):
                table = parquet.read_row_group(group, use_threads=False)
                yield Chunk(len(table), schema, table)
        return
    rows = islice(_rows(_plain(file, compression), DELIMITERS[format]), 1, None)
    while some := list(islice(rows, _ROWS_AT_A_TIME)):
        yield Chunk(len(some), schema, csv_lines(some, DELIMITERS[format]))


def _header(file: IO[bytes], name: str, format: str) -> list[str]:
    start, delimiter = b"".join(file.readlines(_HEAD_BYTES)), DELIMITERS[format]
    header = next(_rows(io.BytesIO(start), delimiter, "utf-8-sig"), [])
    if is_own_part(name):
        return header
    head = head_of(name, start, format, {"header": True, "skip": 0})
    if len(head.names) > 1 and head.dialect.delimiter != delimiter:
        raise Conflict(
            f"{name} separates its fields with {head.dialect.delimiter!r}, and new files would use "
            f"{delimiter!r}; write to another folder, or overwrite this one"
        )
    return list(map(unguarded, header))


def schema_in(file: IO[bytes], name: str, format: str, compression: str | None) -> Schema:
    """Of a table that any program wrote."""
    try:
        if format != "parquet":
            return dict.fromkeys(_header(_plain(file, compression), name, format), "null")
        require("pyarrow", "Parquet output")
        import pyarrow.parquet as pq

        from ringmr.data.formats.arrow import exact_schema, kept_schema

        return exact_schema(kept_schema(pq.ParquetFile(file, coerce_int96_timestamp_unit="us").schema_arrow))
    except (ValueError, EOFError) as error:
        raise BadInput(f"cannot read the columns of {name}: {error}") from None
