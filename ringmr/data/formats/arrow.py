"""Arrow tables: as the bytes of a span, as plain schemas, and as Python records."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import accumulate, repeat
from typing import Any

import msgspec
import pyarrow as pa

from ringmr.data.encoding.blocks import NO_LINE, Bytes, Span, checksum
from ringmr.data.encoding.frames import NO_KEY
from ringmr.data.formats.batches import BATCH_BYTES, Batch
from ringmr.data.formats.fine_times import fine_values
from ringmr.data.formats.values import columns_as_values
from ringmr.errors import BadInput
from ringmr.model.schema import DECLARED, Schema, Type, exact_type, field_in

_COLUMNS = b"ringmr.columns"
_NO_FIELDS = "struct<>"  # The plain type {} is for JSON's empty objects, which a table holds as text.
# Few of Arrow's kernels, and few other programs, take these.
_RARE_LAYOUT = re.compile(
    r"_view|run_end_encoded|decimal(32|64)|extension<(?!arrow\.(uuid|fixed_shape_tensor))"
)
_WRITING = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


def encode(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=_WRITING) as writer:
        writer.write_table(table)
    data: bytes = sink.getvalue().to_pybytes()
    return data


def encode_apart(table: pa.Table) -> tuple[bytes, bytes]:
    """An empty table that lists the columns' sizes and checksums, and then each column by itself.

    With the notes that come second, `is_intact` can check some columns without reading the others.
    """
    columns = [encode(table.select([index])) for index in range(table.num_columns)]
    listed = msgspec.json.encode([(len(column), checksum(column)) for column in columns])
    head = encode(pa.Table.from_batches([], table.schema.with_metadata({_COLUMNS: listed})))
    return b"".join([head, *columns]), msgspec.msgpack.encode((len(head), checksum(head)))


def _apart(content: Bytes, schema: pa.Schema, chosen: list[int] | None) -> list[tuple[memoryview, int]]:
    """The chosen columns, each with its checksum."""
    sizes, checksums = zip(*msgspec.json.decode(schema.metadata[_COLUMNS]), strict=True)
    starts, view = list(accumulate(sizes, initial=len(content) - sum(sizes))), memoryview(content)
    return [(view[starts[at] : starts[at + 1]], checksums[at]) for at in chosen or range(len(sizes))]


def _chosen(content: Bytes, names: Collection[str] | None) -> tuple[pa.Schema, list[int] | None]:
    schema = pa.ipc.open_stream(pa.py_buffer(content)).schema
    if names is None:
        return schema, None
    chosen = [index for index, name in enumerate(schema.names) if name in names]
    return schema, [0] if schema.names and not chosen else chosen


def is_intact(span: Span, content: memoryview, names: Collection[str]) -> bool:
    """Whether all that `decode` reads for these columns is shown to be as it was written."""
    try:
        size, expected = msgspec.msgpack.decode(span.notes, type=tuple[int, int])
    except msgspec.DecodeError:
        return False
    if checksum(content[:size]) != expected:
        return False
    return all(checksum(column) == own for column, own in _apart(content, *_chosen(content, names)))


def decode(content: Bytes, names: Collection[str] | None = None) -> pa.Table:
    """Only the columns in `names` are decompressed, and perhaps one more, which keeps the row count."""
    schema, chosen = _chosen(content, names)
    if _COLUMNS not in (schema.metadata or ()):
        return _read(content, chosen)
    tables = [_read(column, None) for column, _ in _apart(content, schema, chosen)]
    return pa.Table.from_arrays(
        [each[0] for each in tables], schema=pa.schema(each.field(0) for each in tables)
    )


def _read(stream: Bytes, chosen: list[int] | None) -> pa.Table:
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=chosen)
    return pa.ipc.open_stream(pa.py_buffer(stream), options=options).read_all()


def plain_type(kind: pa.DataType) -> Type:
    if pa.types.is_struct(kind):
        return plain_schema(kind) or _NO_FIELDS
    if pa.types.is_map(kind):
        return [plain_type(kind.key_type), plain_type(kind.item_type)]
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if isinstance(kind, pa.UuidType):
        return "uuid"
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if pa.types.is_nested(kind):
        return [plain_type(kind.value_type)]
    name = re.sub(r"^large_|^fixed_size_|_view$|\[\d+\]$", "", str(kind))
    return re.sub(r"^decimal(32|64)", "decimal128", name)


def plain_schema(fields: pa.Schema | pa.StructType) -> Schema:
    return {field.name: plain_type(field.type) for field in fields}


def kept_schema(schema: pa.Schema) -> pa.Schema:
    """With the usual layout in place of each rare one."""
    return pa.schema(
        each.with_type(_usual(each.type)) if _RARE_LAYOUT.search(str(each.type)) else each for each in schema
    )


def _usual(kind: pa.DataType) -> pa.DataType:
    return arrow_type(plain_type(kind))


def exact_schema(schema: pa.Schema) -> Schema:
    """As `plain_schema`, but for the columns that `arrow_field` would not give back from that."""
    found = plain_schema(schema)
    for field in schema:
        is_usual = field.nullable and field.type == arrow_type(found[field.name])
        if not is_usual and DECLARED not in (field.metadata or ()):
            alone = pa.schema([pa.field("", field.type, field.nullable)])
            found[field.name] = exact_type(
                found[field.name], b64encode(alone.serialize()).decode(), not field.nullable
            )
    return found


@lru_cache(256)
def _field(described: str) -> pa.Field:
    return pa.ipc.read_schema(pa.py_buffer(b64decode(described))).field(0)


def arrow_field(name: str, kind: Type) -> pa.Field:
    return _field(field).with_name(name) if (field := field_in(kind)) else pa.field(name, arrow_type(kind))


def arrow_type(kind: Type) -> pa.DataType:
    if field := field_in(kind):
        return _field(field).type
    if isinstance(kind, dict):
        return pa.struct({name: arrow_type(each) for name, each in kind.items()}) if kind else pa.string()
    if isinstance(kind, list):
        return (pa.list_ if len(kind) == 1 else pa.map_)(*map(arrow_type, kind))
    if decimal := re.fullmatch(r"(decimal\d+)\((\d+), (-?\d+)\)", kind):
        return getattr(pa, decimal[1])(int(decimal[2]), int(decimal[3]))
    if zoned := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", kind):
        return pa.timestamp(*zoned.groups())
    if kind == _NO_FIELDS:
        return pa.struct([])
    if kind in ("month_day_nano_interval", "uuid"):
        return getattr(pa, kind)()
    try:
        return pa.type_for_alias("string" if kind == "json" else kind)
    except ValueError:
        raise BadInput(f"there is no column type {kind!r:.80}") from None


@lru_cache(64)
def _record_maker(names: tuple[str, ...]) -> Callable[..., list[dict[str, Any]]]:
    """A dict display is three times as fast as dict(zip(...)). The names stay out of the source."""
    keys, values = (",".join(f"{letter}{at}" for at in range(len(names))) for letter in "kv")
    items = ",".join(f"k{at}:v{at}" for at in range(len(names)))
    source = f"lambda {keys}: lambda columns: [{{{items}}} for {values}, in zip(*columns)]"
    maker: Callable[..., list[dict[str, Any]]] = eval(source)(*names)
    return maker


def records_of(table: pa.Table, exact: bool = False, fine: bool = False) -> list[dict[str, Any]]:
    """With `fine`, times remember their nanoseconds."""
    if not table.num_columns:
        return [{} for _ in range(len(table))]
    columns = list(map(fine_values, table.columns, table.schema)) if fine else columns_as_values(table, exact)
    return _record_maker(tuple(table.schema.names))(columns)


def batches_of(
    table: pa.Table,
    size: int,
    position: int,
    path: str | None,
    line: int,
    exact: bool = False,
    fine: bool = False,
) -> Iterator[Batch]:
    """`size` is about how many bytes the table has. For `exact`, see `values_of`."""
    step = max(1, 2 * BATCH_BYTES * len(table) // max(1, size))
    for at in range(0, len(table), step):
        rows = records_of(table.slice(at, step), exact, fine)
        yield Batch(position + at, repeat(path), rows, path, line + at)


def read_arrow(
    span: Span, content: memoryview | pa.Table, start: int, stop: int, exact: bool = False, fine: bool = False
) -> Iterator[Batch]:
    whole = content if isinstance(content, pa.Table) else decode(content)
    table = whole.slice(start, min(stop, span.records) - start)
    batches = batches_of(table, table.nbytes, start, span.path or None, span.line + start, exact, fine)
    if span.line == NO_LINE:
        return (Batch(each.position, [NO_KEY] * len(each.values), each.values) for each in batches)
    return batches
