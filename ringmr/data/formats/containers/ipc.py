"""Arrow's own files. The file format, or Feather 2, splits by batches. A stream and Feather 1 do not."""

import io
import warnings
from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.feather

from ringmr.data.filesystems.open_file import OpenFile, Window
from ringmr.data.formats.containers.reading import plain_layout, plain_tables, share_of
from ringmr.data.formats.parts import Choose

_BUFFER_BYTES = 1 << 20


def read(path: str, file: OpenFile, start: int, stop: int, choose: Choose) -> Iterator[pa.Table]:
    batches: Iterable[pa.RecordBatch]
    signature = file.read_at(0, 6)
    if signature == b"ARROW1":
        whole = pa.ipc.open_file(file.seekable()).schema
        schema = plain_layout(path, whole, choose)
        indices = sorted(map(whole.get_field_index, schema.names or whole.names[:1]))
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=indices)
        reader = pa.ipc.open_file(file.seekable(), options=options)
        batches = map(reader.get_batch, share_of(reader.num_record_batches, file.size, start, stop))
    elif start:
        return
    elif signature.startswith(b"FEA1"):
        with warnings.catch_warnings(action="ignore"):
            table = pyarrow.feather.read_table(file.seekable())
        schema, batches = plain_layout(path, table.schema, choose), table.to_batches()
    else:
        reader = pa.ipc.open_stream(stream := io.BufferedReader(Window(file, 0, file.size), _BUFFER_BYTES))
        schema, batches = plain_layout(path, reader.schema, choose), _until_end(reader, stream, file)
    is_empty = True
    for batch in batches:
        is_empty &= not len(batch)
        yield from plain_tables(batch, schema)
    if is_empty and not start:
        yield schema.empty_table()


def _until_end(reader: pa.RecordBatchReader, stream: IO[bytes], file: OpenFile) -> Iterator[pa.RecordBatch]:
    """Arrow ends quietly where a stream was cut off between batches, and ignores what follows its end."""
    while True:
        before = stream.tell()
        try:
            yield reader.read_next_batch()
        except StopIteration:
            break
    if stream.read(1):
        raise ValueError("more bytes follow the end of its stream")
    if stream.tell() == before or file.read_at(file.size - 4, 4) != bytes(4):
        raise EOFError
