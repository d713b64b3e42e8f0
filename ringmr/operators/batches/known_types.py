"""Giving rows the column types of the tables that they came from.

Rows are plain dicts, which a job may change. So a column gets its old type only if reading it back gives
the very values that the rows hold now. Any other gets the type that its values suggest.
"""

import marshal
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.folders.chunks import is_whole
from ringmr.data.formats import arrow
from ringmr.data.formats.fine_times import FineDatetime, as_ticks, fine_values, has_nanoseconds
from ringmr.data.formats.rows import columns_of, type_of
from ringmr.data.formats.tables import joined, table_from
from ringmr.data.formats.tensors import has_fixed_shape, stacked
from ringmr.data.formats.values import form_in
from ringmr.errors import BadInput
from ringmr.model.schema import Type
from ringmr.model.sql import Form

_SCHEMAS_MAX = 16  # Later ones are not remembered.
_DICTIONARY_BYTES_MAX = 16 << 10  # A larger one is built anew from the rows, unless its order has a meaning.
Column = tuple[pa.Field, pa.Array]


def warm_up() -> None:
    """Arrow imports pandas for its first list. Amid a task, that would pass for slow records."""
    pa.array([0])


class KnownTypes:
    """Tables with no rows. Those still have their dictionaries."""

    def __init__(self) -> None:
        self.tables: list[pa.Table] = []

    def add(self, table: pa.Table) -> None:
        is_new = not any(table.schema.equals(each.schema) for each in self.tables)
        if is_new and len(self.tables) < _SCHEMAS_MAX:
            self.tables.append(pa.Table.from_arrays(list(map(_emptied, table.columns)), schema=table.schema))

    def encode(self) -> list[bytes]:
        batches = (pa.record_batch([c.chunk(0) for c in each.columns], each.schema) for each in self.tables)
        return list(map(_encoded, batches))

    def add_encoded(self, tables: Iterable[bytes]) -> None:
        for data in dict.fromkeys(tables):
            self.add(arrow.decode(data))

    def empty_table(self) -> pa.Table:
        return joined(self.tables)

    def table_of(self, keys: list[Any], values: list[Any]) -> pa.Table:
        """With the columns that `columns_of` gives."""
        columns = _fields_of(values) if keys.count(None) == len(keys) else None
        columns = columns_of(keys, values) if columns is None else columns
        found = [
            self._column(name, each, list(columns)) or _inferred(name, each) for name, each in columns.items()
        ]
        return _table(found) if found else table_from({}, len(values), {})

    def same_table(self, keys: list[Any], values: list[Any]) -> pa.Table | None:
        """As `table_of`, unless a column would lose what a wider type needs: 1 among floats becomes 1.0."""
        columns = _fields_of(values) if keys.count(None) == len(keys) else None
        return self._lossless(columns_of(keys, values) if columns is None else columns)

    def same_rows(self, rows: list[Any]) -> pa.Table | None:
        """A table that gives these very dicts back, if there is one."""
        return self._lossless(_fields_of(rows) or {})

    def _lossless(self, columns: dict[str, list[Any]]) -> pa.Table | None:
        found = []
        for name, values in columns.items():
            column = self._column(name, values, list(columns))
            if column is None and is_whole(values, type_of(values)):
                column = _inferred(name, values)
            if column is None:
                return None
            found.append(column)
        return _table(found) if found else None

    def _column(self, name: str, values: list[Any], names: Sequence[str]) -> Column | None:
        tables = [each for each in self.tables if each.column_names == names] or self.tables
        if having := [each.select([name]) for each in tables if name in each.column_names]:
            like = joined(having)
            if (array := as_exactly(values, like.field(0), like[0])) is not None:
                return like.field(0).with_nullable(like.field(0).nullable or array.null_count > 0), array
        return self._struct(name, values)

    def _struct(self, name: str, values: list[Any]) -> Column | None:
        """A column of whole rows, such as a side of a join."""
        rows = [value for value in values if value is not None]
        if not (rows and type(rows[0]) is dict and any(list(rows[0]) == t.column_names for t in self.tables)):
            return None
        if (table := self.same_rows(rows)) is None:
            return None
        array = table.to_struct_array().combine_chunks()
        if len(rows) < len(values):
            is_missing = np.array([value is None for value in values])
            array = array.take(pa.array(np.cumsum(~is_missing) - 1, mask=is_missing))
        return pa.field(name, array.type), array


class ArrayTypes(KnownTypes):
    """Of rows that a function has made of others. Only types that no Python value suggests are kept."""

    def __init__(self, source: KnownTypes) -> None:
        self._source = source

    @property
    def tables(self) -> list[pa.Table]:  # type: ignore[override]
        narrowed = (
            table.select([f.name for f in table.schema if has_fixed_shape(f.type) or f.type == pa.uint64()])
            for table in self._source.tables
        )
        return [table for table in narrowed if table.num_columns]

    def add(self, table: pa.Table) -> None:
        self._source.add(table)


def _encoded(batch: pa.RecordBatch) -> bytes:
    """A table would leave out its empty batch, and so its dictionaries."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def _emptied(column: pa.ChunkedArray) -> pa.Array:
    empty = pa.nulls(0, column.type)
    if pa.types.is_dictionary(column.type) and column.num_chunks:
        dictionary = column.chunk(0).dictionary
        if column.type.ordered or dictionary.nbytes <= _DICTIONARY_BYTES_MAX:
            return pa.DictionaryArray.from_arrays(empty.indices, dictionary, ordered=column.type.ordered)
    return empty


def _table(columns: list[Column]) -> pa.Table:
    return pa.Table.from_arrays([array for _, array in columns], schema=pa.schema(f for f, _ in columns))


def _fields_of(rows: list[Any]) -> dict[str, list[Any]] | None:
    """If all are dicts with the same names in the same order."""
    if set(map(type, rows)) != {dict} or not all(type(name) is str for name in rows[0]):
        return None
    if list(chain.from_iterable(rows)) != list(rows[0]) * len(rows):
        return None
    return {name: list(map(itemgetter(name), rows)) for name in rows[0]}


def _inferred(name: str, values: list[Any]) -> Column:
    if (array := stacked(values)) is None:
        check_one_type(name, kind := type_of(values))
        array = table_from({name: values}, len(values), {name: kind})[0].combine_chunks()
    return pa.field(name, array.type), array


def check_one_type(name: str, kind: Type) -> None:
    """Other tables hold such values as JSON text, which a function would take for the values themselves."""
    if kind in ("json", {}):
        raise BadInput(
            f"no one Arrow type holds the values of the column {name!r}; "
            "convert or drop it with `map` before `map_batches`"
        )
    if not isinstance(kind, str):
        for part in kind.values() if isinstance(kind, dict) else kind:
            check_one_type(name, part)


def as_exactly(values: list[Any], field: pa.Field, like: pa.ChunkedArray) -> pa.Array | None:
    kind = field.type
    with suppress(pa.ArrowException, ValueError, TypeError, OverflowError):
        if pa.types.is_dictionary(kind):
            plain = as_exactly(values, field.with_type(kind.value_type), like)
            return None if plain is None else _coded(plain, like)
        if isinstance(kind, pa.FixedShapeTensorType):
            array = (
                stacked(values) if any(each is not None for each in values) else pa.nulls(len(values), kind)
            )
            return array if array is not None and array.type == kind else None
        array = pa.array(list(map(as_ticks, values)) if has_nanoseconds(kind) else values, kind)
        if form_in(field) == Form() and _surely_holds(kind, values):
            return array
        if _is_same(fine_values(pa.chunked_array([array]), field), values):
            return array
    return None


def _coded(plain: pa.Array, like: pa.ChunkedArray) -> pa.Array:
    """The old dictionary, and then any values that it lacks."""
    old = [chunk.dictionary for chunk in like.chunks]
    dictionary = pc.unique(pa.concat_arrays([*old, plain])).drop_null()
    indices = pc.index_in(plain, dictionary).cast(like.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=like.type.ordered)


def _surely_holds(kind: pa.DataType, values: list[Any]) -> bool:
    """Whether Arrow either keeps such values as they are or refuses them, which saves reading them back."""
    kinds = set(map(type, values)) - {type(None)}
    if (
        kinds <= {datetime, FineDatetime}
        and getattr(kind, "unit", "") in ("us", "ns")
        and pa.types.is_timestamp(kind)
    ):
        zones = {value.tzinfo for value in values if value is not None}
        return {zone and str(zone) for zone in zones} <= {kind.tz}
    own = {
        "double": float,
        "string": str,
        "large_string": str,
        "binary": bytes,
        "bool": bool,
        "date32[day]": date,
    }
    return kinds <= {int if pa.types.is_integer(kind) else own.get(str(kind))}


def _is_same(first: list[Any], second: list[Any]) -> bool:
    """`==` takes 1, 1.0 and True for the same, as it does two times in different zones."""
    try:
        # Later versions tell which objects are shared.
        return marshal.dumps(first, 2) == marshal.dumps(second, 2)
    except ValueError:
        return repr(first) == repr(second)
