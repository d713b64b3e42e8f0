"""Records on their way into a file whose schema is not known yet, in a form that needs none of a job's code.

Lines are final at once. Rows of CSV only wait for their header. Rows of Parquet are Arrow columns, but a
column from which a wider type could not get the same values back stays a list.
"""

import pickle
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from ringmr.data.encoding.text import BUILTINS, exact_json
from ringmr.data.formats.export import lines_of
from ringmr.data.formats.rows import check_width, columns_of, tabular, type_of
from ringmr.data.formats.writing import csv_rows
from ringmr.model.schema import Schema, Type

DELIMITERS = {"csv": ",", "tsv": "\t"}
TABLE_FORMATS = ("parquet", *DELIMITERS)
_WHOLE = frozenset({bool, int, float, str, bytes, date, time, timedelta})  # Arrow keeps all about these.


class Chunk(NamedTuple):
    records: int
    schema: Schema  # Every column of CSV has the type "null", and lines have none.
    body: Any  # Bytes or, for Parquet, a Table.
    lists: bytes = b""  # The columns that the Table lacks, pickled.

    @property
    def size(self) -> int:
        return len(self.lists) + (len(self.body) if isinstance(self.body, bytes) else int(self.body.nbytes))

    def encode(self) -> bytes:
        if isinstance(self.body, bytes):
            return msgspec.msgpack.encode(self)
        from ringmr.data.formats import arrow

        return msgspec.msgpack.encode(self._replace(body=arrow.encode(self.body)))

    @staticmethod
    def decode(data: bytes, format: str) -> "Chunk":
        chunk = msgspec.msgpack.decode(data, type=Chunk)
        if format != "parquet":
            return chunk
        from ringmr.data.formats import arrow

        return chunk._replace(body=arrow.decode(chunk.body))

    def table(self, schema: Schema) -> Any:
        from ringmr.data.formats.tables import table_from

        columns = dict(zip(self.body.schema.names, self.body.columns, strict=True))
        return table_from(columns | (pickle.loads(self.lists) if self.lists else {}), self.records, schema)

    def is_kept_by(self, schema: Schema) -> bool:
        """Whether a file of that schema would lose nothing that a wider one needs."""
        return not self.lists and all(_is_within(kind, schema[name]) for name, kind in self.schema.items())


def _is_within(kind: Type, wider: Type) -> bool:
    if isinstance(kind, list) and isinstance(wider, list) and len(kind) == len(wider):
        return all(map(_is_within, kind, wider))
    if isinstance(kind, dict) and isinstance(wider, dict) and list(kind) == list(wider):
        return all(map(_is_within, kind.values(), wider.values()))
    return not isinstance(kind, dict | list) and kind in ("null", wider)


def chunk_of_pairs(keys: list[Any], values: list[Any], format: str, known: Schema) -> Chunk:
    """Rows of CSV get the `known` columns first, so that most need no rearranging."""
    if format not in TABLE_FORMATS:
        return Chunk(len(values), {}, lines_of(keys, values, "text" if format == "text" else "json"))
    columns = columns_of([None if type(key) is list else key for key in keys], values)
    if format in DELIMITERS:
        schema = _header(known, columns)
        return Chunk(len(values), schema, csv_rows(columns, len(values), list(schema), DELIMITERS[format]))
    from ringmr.data.formats.tables import table_from

    schema = {name: type_of(column) for name, column in columns.items()}
    whole = {name: kind for name, kind in schema.items() if is_whole(columns[name], kind)}
    lists = {name: _detached(column) for name, column in columns.items() if name not in whole}
    table = table_from(columns, len(values), whole)
    return Chunk(len(values), schema, table, pickle.dumps(lists, 5) if lists else b"")


def chunk_of_table(table: Any, format: str, known: Schema) -> Chunk:
    from ringmr.data.formats.arrow import exact_schema

    if format == "parquet":
        return Chunk(len(table), exact_schema(table.schema), table)
    from ringmr.data.formats.arrow_lines import csv_rows_of, json_lines_of

    if format not in DELIMITERS:
        return Chunk(len(table), {}, json_lines_of(table))
    schema = _header(known, table.schema.names)
    return Chunk(len(table), schema, csv_rows_of(table, list(schema), DELIMITERS[format]))


def _header(known: Schema, names: Iterable[str]) -> Schema:
    check_width(schema := dict.fromkeys([*known, *names], "null"))
    return schema


def is_whole(values: Iterable[Any], kind: Type) -> bool:
    """Whether Arrow gives the same values back: 1 among floats would be 1.0, and a missing field None."""
    present = [value for value in values if value is not None]
    if len(kinds := set(map(type, present))) > 1 or kind in ("json", {}):
        return False
    if kinds == {list}:
        return is_whole(chain.from_iterable(present), kind[0])
    if kinds == {dict}:
        return set(map(tuple, present)) == {tuple(kind)} and all(
            is_whole((value[name] for value in present), each) for name, each in kind.items()
        )
    if kinds == {datetime}:
        return {value.tzinfo for value in present} <= {None, UTC}
    if kinds == {Decimal}:
        exponents = {value.as_tuple().exponent for value in present}
        return len(exponents) == 1 and exponents.pop() <= 0
    return kinds <= _WHOLE


def _detached(value: Any) -> Any:
    """With none of the job's own classes in it."""
    if isinstance(value := tabular(value), dict):
        return {key if type(key) is str else _detached(key): _detached(each) for key, each in value.items()}
    if isinstance(value, tuple | frozenset):
        return (tuple if isinstance(value, tuple) else frozenset)(map(_detached, value))
    if isinstance(value, list | set):
        return list(map(_detached, value))
    if type(value) not in BUILTINS:
        exact_json(value)  # Which says why it cannot be written.
    return value
