"""The Arrow types of a result's columns, where they are not those that DuckDB writes and reads."""

from collections.abc import Mapping

import pyarrow as pa

from ringmr.model.sql import Form

# Each maps the kind of a Form to a field. DuckDB writes any HUGEINT as a decimal of 38 digits, even if
# it has 39, and reads no wider decimal.
Fields = Mapping[str, pa.Field]
_WIDE = pa.field("", pa.decimal256(39, 0))
_WRITTEN: Fields = {"hugeint": pa.field("", pa.decimal128(38, 0))}
_STORED: Fields = {"uhugeint": _WIDE}
_STORED_WIDE: Fields = {"uhugeint": _WIDE, "hugeint": _WIDE}
_SCANNED: Fields = {
    **_WRITTEN,
    "uhugeint": pa.field("", pa.string()),
    "geometry": pa.field(
        "", pa.binary(), metadata={"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": "{}"}
    ),
}


def _retyped(field: pa.Field, form: Form, fields: Fields) -> pa.Field:
    if form.kind in fields:
        return fields[form.kind].with_name(field.name).with_nullable(field.nullable)
    if not form.parts:
        return field
    kind = field.type
    own = (
        [kind.key_field, kind.item_field]
        if pa.types.is_map(kind)
        else map(kind.field, range(kind.num_fields))
    )
    parts = [_retyped(each, part, fields) for each, part in zip(own, form.parts, strict=True)]
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(parts))
    if pa.types.is_fixed_size_list(kind):
        return field.with_type(pa.list_(parts[0], kind.list_size))
    return field.with_type(pa.map_(*parts) if pa.types.is_map(kind) else pa.list_(*parts))


def _cast(column: pa.ChunkedArray, form: Form, fields: Fields) -> pa.ChunkedArray:
    kind = _retyped(pa.field("", column.type), form, fields).type
    return column if kind == column.type else column.cast(kind, safe=False)


def to_store(column: pa.ChunkedArray, form: Form) -> pa.ChunkedArray:
    """Few programs read wide decimals, so a HUGEINT is one only where it has to be."""
    wide = _retyped(pa.field("", column.type), form, _STORED_WIDE)
    if wide.type != column.type:
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:
            return _cast(column, form, _STORED_WIDE)
    return _cast(column, form, _STORED)


def as_written(column: pa.ChunkedArray, form: Form) -> pa.ChunkedArray:
    """With one type for all the blocks of a result."""
    return _cast(column, form, _WRITTEN)


def scanned_field(field: pa.Field, form: Form) -> pa.Field:
    return _retyped(field, form, _SCANNED)
