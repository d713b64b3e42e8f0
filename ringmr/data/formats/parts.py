"""What a format gives for a range of a file that is read in place."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ringmr.data.encoding.blocks import Bytes, Span

_SPAN_BYTES = 1 << 20

Choose = Callable[[list[str]], list[str]]  # From the names of a file's columns to those that are read.


class Spanned(NamedTuple):
    span: Span
    content: Any  # Its bytes or, for the encoding "arrow", a table.


class Part(NamedTuple):
    """Records that can be read without those before them, such as a row group.

    Every reading of a range, on any node, must give the same parts and the same spans: a task that hands
    on the rest of its range names the place by them.
    """

    weight: int  # Its share of the range, in bytes or in rows.
    read: Callable[[], Iterator[Spanned]]
    records: int | None = None  # If that is known without reading it.
    fetch: Sequence[tuple[int, int]] = ()  # The offsets and sizes that it will read, to be fetched ahead.


def table_span(table: Any, path: str, row: int) -> Spanned:
    return Spanned(Span(path, row, len(table), table.nbytes), table)


class Unpacked:
    """Stands in for a Packer, and gives each span as it is."""

    room = _SPAN_BYTES

    def add(
        self, data: Bytes, records: int, path: str = "", line: int = 1, notes: bytes = b"", rest: bytes = b""
    ) -> Iterator[Spanned]:
        content = bytes(data) + rest
        yield Spanned(Span(path, line, records, len(content), notes), memoryview(content))

    def flush(self) -> Iterator[Spanned]:
        return iter(())
