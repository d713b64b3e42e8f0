"""An Avro schema as Arrow columns that give back the values which fastavro reads.

Arrow has no plain type for a union of different kinds or for a record that contains itself. Such a value is
held as JSON text, and is decoded again for a Python job.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
from fastavro.read import LOGICAL_READERS

from ringmr.data.formats.parts import Choose
from ringmr.data.formats.values import FORM
from ringmr.errors import BadInput
from ringmr.model.sql import Form

_PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "enum": pa.string(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
}
_LOGICAL = {
    "date": pa.date32(),
    "time-millis": pa.time32("ms"),
    "time-micros": pa.time64("us"),
    "timestamp-millis": pa.timestamp("ms", "UTC"),
    "timestamp-micros": pa.timestamp("us", "UTC"),
    "local-timestamp-millis": pa.timestamp("ms"),
    "local-timestamp-micros": pa.timestamp("us"),
    "duration": pa.duration("ms"),
}
_WIDER = {pa.int32(): pa.int64(), pa.float32(): pa.float64()}


class _Layout(NamedTuple):
    type: pa.DataType
    form: Form = Form()
    prepare: Callable[[Any], Any] | None = None  # For a value that is not None, if Arrow cannot take it.

    def prepared(self, value: Any) -> Any:
        return value if value is None or not self.prepare else self.prepare(value)


_AS_JSON = _Layout(pa.string(), Form("variant"), json.dumps)


class AvroColumns:
    """The fields of a file of records are its columns. Any other file has the one column `value`."""

    def __init__(self, path: str, schema: Any, choose: Choose) -> None:
        self._path = path
        self._named = dict(_named_in(schema))
        self._is_record = isinstance(schema, dict) and schema["type"] == "record"
        fields = {each["name"]: each["type"] for each in schema["fields"]} if self._is_record else {}
        fields = fields if self._is_record else {"value": schema}
        self._layouts = {name: self._layout(fields[name], ()) for name in choose(list(fields))}
        self._schema = pa.schema(
            pa.field(
                name, each.type, metadata={FORM: msgspec.json.encode(each.form)} if each.prepare else None
            )
            for name, each in self._layouts.items()
        )

    def table(self, records: list[Any]) -> pa.Table:
        if not self._layouts:
            return pa.table([pa.nulls(len(records))], [""]).select([])
        arrays = []
        for name, layout in self._layouts.items():
            values = [record[name] for record in records] if self._is_record else records
            try:
                values = list(map(layout.prepared, values)) if layout.prepare else values
            except TypeError:
                raise BadInput(
                    f"{self._path}: the column {name!r} has bytes or a logical type inside a mixed union "
                    "or a recursive record, which ringmr does not read; name the others with --columns"
                ) from None
            arrays.append(pa.array(values, layout.type))
        return pa.table(arrays, schema=self._schema)

    def _layout(self, schema: Any, within: tuple[str, ...]) -> _Layout:
        if isinstance(schema, list):
            return self._union([self._layout(each, within) for each in schema])
        if isinstance(schema, str):
            if schema in within:
                return _AS_JSON
            return self._layout(self._named.get(schema) or {"type": schema}, within)
        kind, logical = schema["type"], schema.get("logicalType")
        if f"{kind}-{logical}" in LOGICAL_READERS:
            return _logical(schema)
        if kind in ("record", "error"):
            inner = (*within, schema["name"])
            return _record({each["name"]: self._layout(each["type"], inner) for each in schema["fields"]})
        if kind == "array":
            return _array(self._layout(schema["items"], within))
        if kind == "map":
            return _map(self._layout(schema["values"], within))
        return _Layout(_PRIMITIVES[kind])

    def _union(self, members: list[_Layout]) -> _Layout:
        members = [each for each in members if each.type != pa.null()] or [_Layout(pa.null())]
        if len(members) == 1:
            return members[0]
        kinds = {_WIDER.get(each.type, each.type) for each in members}
        return _Layout(kinds.pop()) if len(kinds) == 1 and not any(m.prepare for m in members) else _AS_JSON


def _named_in(schema: Any) -> list[tuple[str, Any]]:
    """The types that it defines. fastavro has given each its full name."""
    if isinstance(schema, list):
        return [found for each in schema for found in _named_in(each)]
    if not isinstance(schema, dict):
        return []
    inner = [schema.get("items"), schema.get("values"), *(each["type"] for each in schema.get("fields", ()))]
    is_named = schema["type"] in ("record", "error", "enum", "fixed")
    return ([(schema["name"], schema)] if is_named else []) + _named_in(inner)


def _logical(schema: dict[str, Any]) -> _Layout:
    if schema["logicalType"] == "uuid":
        return _Layout(pa.string(), Form("uuid"), str)
    if schema["logicalType"] == "decimal":
        decimal = pa.decimal128 if schema["precision"] <= 38 else pa.decimal256
        return _Layout(decimal(schema["precision"], schema.get("scale", 0)))
    return _Layout(_LOGICAL[schema["logicalType"]])


def _record(fields: dict[str, _Layout]) -> _Layout:
    kind = pa.struct({name: each.type for name, each in fields.items()})
    if not any(each.prepare for each in fields.values()):
        return _Layout(kind)
    form = Form("", [each.form for each in fields.values()])
    return _Layout(kind, form, lambda row: {name: each.prepared(row[name]) for name, each in fields.items()})


def _array(item: _Layout) -> _Layout:
    if not item.prepare:
        return _Layout(pa.list_(item.type))
    return _Layout(pa.list_(item.type), Form("", [item.form]), lambda items: list(map(item.prepared, items)))


def _map(item: _Layout) -> _Layout:
    kind = pa.map_(pa.string(), item.type)
    if not item.prepare:
        return _Layout(kind)
    form = Form("", [Form(), item.form])
    return _Layout(kind, form, lambda items: {key: item.prepared(each) for key, each in items.items()})
