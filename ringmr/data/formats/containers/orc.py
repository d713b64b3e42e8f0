"""ORC files, which split by stripes."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.orc

from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.formats.containers.reading import plain_layout, plain_tables, share_of
from ringmr.data.formats.parts import Choose


def read(path: str, file: OpenFile, start: int, stop: int, choose: Choose) -> Iterator[pa.Table]:
    if not file.size:  # Hive writes such a file for a bucket with no rows.
        yield pa.table({})
        return
    orc = pyarrow.orc.ORCFile(file.seekable())
    if orc.schema.names == [
        "operation",
        "originalTransaction",
        "bucket",
        "rowId",
        "currentTransaction",
        "row",
    ]:
        raise ValueError("it is part of a Hive ACID table, whose files include replaced and deleted rows")
    schema = plain_layout(path, orc.schema, choose)
    for stripe in share_of(orc.nstripes, file.size, start, stop):
        # With no columns, the stripe would have no rows.
        yield from plain_tables(orc.read_stripe(stripe, schema.names or orc.schema.names[:1]), schema)
    if not (start or orc.nrows):
        yield schema.empty_table()
