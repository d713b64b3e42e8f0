"""From the columns and rows that a table's file has to those that the table has."""

import zlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ringmr.data.formats.arrow import arrow_type
from ringmr.data.formats.partitions import Constant
from ringmr.data.formats.snapshots.snapshot import FileNotes, TableField
from ringmr.errors import BadInput

_ID = b"PARQUET:field_id"


def packed_bits(is_deleted: NDArray[Any]) -> bytes:
    return zlib.compress(np.packbits(is_deleted).tobytes())


class Projection:
    def __init__(self, path: str, fields: list[TableField], notes: FileNotes, stored: pa.Schema) -> None:
        """`fields` are the columns that are wanted, and `stored` is the file's schema, with its ids."""
        self._path = path
        self._fields = fields
        self._partition = notes.partition
        self._deleted = np.frombuffer(notes.deleted and zlib.decompress(notes.deleted), np.uint8)
        self._sources = [
            None if field.name in notes.partition else self._source(field, list(stored)) for field in fields
        ]
        self.stored_names = [source.name for source in self._sources if source is not None]

    def _deleted_bits(self, first_row: int, rows: int) -> NDArray[Any]:
        bits = np.unpackbits(self._deleted[first_row // 8 : (first_row + rows) // 8 + 1])[first_row % 8 :][
            :rows
        ]
        return np.pad(bits, (0, rows - len(bits)))

    def count_deleted(self, first_row: int, rows: int) -> int:
        return int(np.count_nonzero(self._deleted_bits(first_row, rows))) if len(self._deleted) else 0

    def apply(self, table: pa.Table, first_row: int) -> pa.Table:
        """The table has `stored_names`, from the file's row of this index on."""
        if len(self._deleted):
            table = table.filter(self._deleted_bits(first_row, len(table)) == 0)
        if not self._fields:
            return table.select([])
        columns = {}
        for field, source in zip(self._fields, self._sources, strict=True):
            try:
                if source is None:
                    columns[field.name] = _repeated(
                        field, self._partition.get(field.name, field.default), len(table)
                    )
                else:
                    columns[field.name] = self._conformed(table[source.name].combine_chunks(), source, field)
            except pa.ArrowException as error:
                raise BadInput(
                    f"{self._path}: the column {field.name!r} does not fit the table's type: {error}"
                ) from None
        return pa.table(columns)

    def _source(self, field: TableField, stored: list[pa.Field]) -> pa.Field | None:
        ids = {int(each.metadata[_ID]): each for each in stored if _ID in (each.metadata or {})}
        if field.id is not None and ids:
            return ids.get(field.id)
        if stored and not field.stored_names:
            raise BadInput(f"{self._path} has no field ids, and the table no name mapping for {field.name!r}")
        names = {each.name.lower(): each for each in stored} | {each.name: each for each in stored}
        wanted = [*field.stored_names, *map(str.lower, field.stored_names)]
        return next((names[name] for name in wanted if name in names), None)

    def _conformed(self, values: pa.Array, source: pa.Field, field: TableField) -> pa.Array:
        kind = arrow_type(field.type)
        if pa.types.is_null(values.type):
            return pa.nulls(len(values), kind)
        if not field.parts:
            options = pc.CastOptions(kind, allow_time_truncate=True)  # As the libraries read nanoseconds.
            return values if values.type == kind else values.cast(options=options)
        if values.type.id != kind.id:
            raise pa.ArrowTypeError(f"the file has {values.type}")
        if pa.types.is_struct(kind):
            arrays = [
                _repeated(part, part.default, len(values))
                if (inner := self._source(part, list(source.type))) is None
                else self._conformed(values.field(inner.name), inner, part)
                for part in field.parts
            ]
            return pa.StructArray.from_arrays(arrays, fields=list(kind), mask=values.is_null())
        values = pa.concat_arrays([values])  # Arrow takes a mask only with offsets that are not a slice.
        if pa.types.is_map(kind):
            keys = self._conformed(values.keys, source.type.key_field, field.parts[0])
            items = self._conformed(values.items, source.type.item_field, field.parts[1])
            return pa.MapArray.from_arrays(values.offsets, keys, items, kind, mask=values.is_null())
        items = self._conformed(values.values, source.type.value_field, field.parts[0])
        return pa.ListArray.from_arrays(values.offsets, items, kind, mask=values.is_null())


def _repeated(field: TableField, text: str | None, rows: int) -> pa.Array:
    return Constant(field.name, field.type, text).repeated(rows)
