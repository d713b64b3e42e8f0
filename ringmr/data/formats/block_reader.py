"""Reading a range of records from blocks, in batches."""

from collections.abc import Callable, Iterator
from functools import partial

from ringmr.data.encoding import frames
from ringmr.data.encoding.blocks import Bytes, Span, unpack
from ringmr.data.formats.batches import Batch
from ringmr.data.formats.json_rows import JSON_ROWS, read_json_rows
from ringmr.data.formats.lines import read_jsonl, read_text
from ringmr.data.formats.whole import Assembly
from ringmr.extras import require

__all__ = ["EVERY", "Batch", "Reader", "read_block", "read_span", "span_reader"]

EVERY = 1 << 62  # A `stop` past any record.
SpanReader = Callable[[Span, memoryview, int, int], Iterator[Batch]]
TableReader = Callable[[str, Span, memoryview, int, int], Iterator[Batch]]  # Is also given the encoding.
Wrapper = Callable[[str, SpanReader], SpanReader]  # Given an encoding and its reader, the one to use.


class Reader:
    """Reads blocks in order. While it is `unfinished`, it needs the next one for a whole file's sake."""

    def __init__(
        self, folder: str | None = None, read_table: TableReader | None = None, wrap: Wrapper | None = None
    ) -> None:
        self._wrap = wrap
        self._read_table = read_table
        self._assembly = Assembly(folder)

    @property
    def unfinished(self) -> bool:
        return self._assembly.unfinished

    def read(self, data: Bytes, position: int = 0, start: int = 0, stop: int = EVERY) -> Iterator[Batch]:
        """The records from `start` to `stop`, in a block whose first is at `position`. Some may be `bad`."""
        encoding, spans = unpack(data)
        for span, content in spans:
            wanted = span.records and position < stop and start < position + span.records
            if encoding == "file":
                if wanted or self.unfinished:
                    yield from self._assembly.add(span, content, position)
            elif wanted or has_only_columns(encoding, span):
                read = span_reader(encoding, read_table=self._read_table)
                read = self._wrap(encoding, read) if self._wrap else read
                for batch in read(span, content, max(0, start - position), stop - position):
                    yield batch._replace(position=position + batch.position)
            position += span.records


def has_only_columns(encoding: str, span: Span) -> bool:
    """A table with no rows is read too, so that a result can have its columns."""
    return encoding in ("csv", "arrow") and not span.records


def strictly(batches: Iterator[Batch]) -> Iterator[Batch]:
    for batch in batches:
        if batch.bad:
            raise batch.bad
        yield batch


def read_block(data: Bytes, position: int, start: int, stop: int) -> Iterator[Batch]:
    """As `Reader.read`, for a block that stands alone. A bad record raises JobFailed."""
    return strictly(Reader().read(data, position, start, stop))


def read_span(encoding: str, span: Span, content: memoryview) -> Iterator[Batch]:
    """Records that are to be written out, so a time that Python would round comes as text."""
    return strictly(span_reader(encoding, True)(span, content, 0, EVERY)) if span.records else iter(())


def _read_pairs(span: Span, content: memoryview, start: int, stop: int) -> Iterator[Batch]:
    keys, values = frames.decode(content)
    yield Batch(start, keys[start:stop], values[start:stop])


def span_reader(encoding: str, exact: bool = False, read_table: TableReader | None = None) -> SpanReader:
    if encoding == JSON_ROWS:
        return read_json_rows
    if encoding not in ("csv", "arrow"):
        return {"text": read_text, "jsonl": read_jsonl, "pairs": _read_pairs}[encoding]
    require("pyarrow", "reading a table")
    if read_table:
        return partial(read_table, encoding)
    from ringmr.data.formats.arrow import read_arrow
    from ringmr.data.formats.delimited.spans import read_csv

    return read_csv if encoding == "csv" else partial(read_arrow, exact=exact)
