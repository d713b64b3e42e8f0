"""Reading a Parquet file a block's worth at a time."""

import struct
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from ringmr.data.formats.arrow import plain_schema
from ringmr.data.formats.opening import Content, on_disk
from ringmr.data.formats.tables import TABLE_BYTES, arrow_schema
from ringmr.errors import BadInput

_ROWS_MAX = 16384  # Decoded at a time. The sizes in a file's metadata hide what its dictionaries expand to.


def _intervals(column: pa.Array) -> pa.Array:
    """Arrow leaves Parquet's months, days and milliseconds as bytes."""
    parts = (each and struct.unpack("<III", each) for each in column.to_pylist())
    return pa.array([each and (*each[:2], each[2] * 10**6) for each in parts], pa.month_day_nano_interval())


def read_parquet(content: Content) -> Iterator[pa.Table]:
    """At least one table, so that a file with no rows keeps its columns."""
    with on_disk(content) as raw:
        try:
            # Spark's INT96 timestamps would be read as nanoseconds, which wrap outside 1677 to 2262.
            file = pq.ParquetFile(
                raw, buffer_size=1 << 20, coerce_int96_timestamp_unit="us", page_checksum_verification=True
            )
            if twice := [name for name, times in Counter(file.schema_arrow.names).items() if times > 1]:
                raise BadInput(f"{content.path} has two columns named {twice[0]!r}")
            # One layout for each kind of value: no dictionaries, views or large offsets.
            plain = plain_schema(file.schema_arrow)
            spans = [c.path for c in file.schema if c.converted_type == "INTERVAL" and c.path in plain]
            schema = arrow_schema(plain | dict.fromkeys(spans, "month_day_nano_interval"))
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
            row_bytes = max((group.total_byte_size // max(1, group.num_rows) for group in groups), default=0)
            held, size = list[pa.RecordBatch](), 0
            for batch in file.iter_batches(max(1, min(_ROWS_MAX, TABLE_BYTES // (row_bytes + 1)))):
                for name in spans:
                    batch = batch.set_column(schema.get_field_index(name), name, _intervals(batch[name]))
                held.append(batch.cast(schema))
                if (size := size + held[-1].nbytes) + held[-1].nbytes > TABLE_BYTES:
                    yield pa.Table.from_batches(held)
                    held, size = [], 0
            if held or not file.metadata.num_rows:
                yield pa.Table.from_batches(held, schema)
        except pa.ArrowException as error:
            raise BadInput(f"cannot read {content.path} as Parquet: {error}") from None
