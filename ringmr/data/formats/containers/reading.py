"""What the readers of all these formats do alike."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.formats.arrow import kept_schema
from ringmr.data.formats.parts import Choose
from ringmr.data.formats.tables import TABLE_BYTES
from ringmr.errors import BadInput, RingError


@contextmanager
def refusing_damage(path: str, format: str) -> Iterator[None]:
    """Given wrong bytes, these libraries raise errors of nearly every class."""
    try:
        yield
    except RingError:
        raise
    except EOFError:
        raise BadInput(f"cannot read {path} as {format}: it is truncated") from None
    except Exception as error:
        raise BadInput(f"cannot read {path} as {format}: {str(error) or repr(error):.300}") from None


def share_of(count: int, size: int, start: int, stop: int) -> range:
    """Which of a file's batches or stripes belong to a range, if they are taken to be equally long."""
    return range(-(-start * count // size), min(count, -(-stop * count // size)))


def plain_layout(path: str, schema: pa.Schema, choose: Choose) -> pa.Schema:
    """The chosen columns, with the usual layout in place of each rare one, such as a view."""
    if twice := [name for name, times in Counter(schema.names).items() if times > 1]:
        raise BadInput(f"{path} has two columns named {twice[0]!r}")
    fields = []
    for name in choose(schema.names):
        kind = schema.field(name).type
        kind = kind.value_type if pa.types.is_run_end_encoded(kind) else kind
        if not _is_plain(kind):
            raise BadInput(
                f"{path}: the column {name!r} has the type {kind}, which ringmr does not read; "
                "name the others with --columns"
            )
        fields.append(pa.field(name, kind, schema.field(name).nullable))
    return kept_schema(pa.schema(fields))


def _is_plain(kind: pa.DataType) -> bool:
    inner = [kind.field(at).type for at in range(kind.num_fields)]
    is_odd = pa.types.is_union(kind) or pa.types.is_run_end_encoded(kind)
    return not is_odd and not any(map(_is_list_view, inner)) and all(map(_is_plain, inner))


def _is_list_view(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind))


def plain_tables(batch: pa.RecordBatch, schema: pa.Schema) -> Iterator[pa.Table]:
    """The batch in that layout, a block's worth at a time."""
    batch = batch.select(schema.names)
    batch.validate(full=True)  # Damaged offsets would crash whatever reads them next.
    step = max(1, TABLE_BYTES * len(batch) // max(1, batch.nbytes))
    for at in range(0, len(batch), step):
        part = batch.slice(at, step)
        columns = [_plain(column, field.type) for column, field in zip(part.columns, schema, strict=True)]
        yield pa.table(columns, schema=schema) if columns else pa.Table.from_batches([part])


def _plain(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    if _is_list_view(column.type):  # Arrow's cast of these gives invalid offsets.
        return pa.array(column.to_pylist(), kind)
    return pa.concat_arrays([column]).cast(kind)  # A copy's offsets begin at 0, and so fit in 32 bits.
