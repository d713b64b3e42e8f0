"""Reading ranges of files where they lie, as the spans that an upload would store.

A task's positions are shared out among its ranges by size, among a range's parts by weight, among a part's
spans, and evenly among a span's records. So each record has a position that any node computes alike, and a
slow task can hand on the rest at any record, although nobody has counted them.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from itertools import accumulate, chain, pairwise
from time import monotonic
from typing import IO, Any, NamedTuple

from msgspec.structs import replace

from ringmr.data.encoding.blocks import Span
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.filesystems.opening import open_files
from ringmr.data.formats.json_rows import JSON_ROWS, encoding_of, notes_for
from ringmr.data.formats.opening import Content, opened
from ringmr.data.formats.options import format_of
from ringmr.data.formats.parts import Part, Spanned, Unpacked, table_span
from ringmr.data.formats.registry import FORMATS, function_of
from ringmr.data.formats.selection import selection_in
from ringmr.errors import AccessDenied, BadInput, FileChanged, JobFailed, NoSuchFile, ReadFailed, Unreachable
from ringmr.model.file_inputs import UNCOUNTED, FileRange, FileScan, Reading

_EXPANSION = 4  # A guess at how much a compressed file grows. A wrong one only makes positions uneven.
_BYTES_A_SECOND_MAX = 150e6  # Reading may seem quicker, where a thread has decompressed ahead.
_HELD_BYTES_MAX = 32 << 20  # A larger part that must be checked before it is used is read twice.
NOT_DAMAGE = FileChanged, Unreachable, AccessDenied, NoSuchFile, ReadFailed


class Placed(NamedTuple):
    encoding: str
    span: Span
    content: Any  # Its bytes or, for the encoding "arrow", a table.
    position: int  # Of its first record. The others follow `stride` apart.
    stride: int
    number: int  # How many of the scan's records come before it, if its ranges were counted.

    def records_before(self, position: int) -> int:
        return min(self.span.records, max(0, -((self.position - position) // self.stride)))


def format_in(given: FileRange, reading: Reading) -> str:
    return format_of(given.file.path, reading.options.get("format"))


def parts_of(file: OpenFile, given: FileRange, reading: Reading) -> list[Part]:
    """A file that can be read only from its start belongs to the range that has its start."""
    name = format_in(given, reading)
    format = FORMATS[name]
    choose = (selection_in(reading).choose,) if format.encoding == "arrow" else ()
    read = format.parts and function_of(name, format.parts)
    parts: list[Part] | None = read(file, given, reading, *choose) if read else None
    if parts is not None:
        return parts
    whole = Part(given.file.size, partial(_whole_file, file, given, reading), 1 if name == "file" else None)
    return [] if given.start else [whole]


def opened_whole(file: OpenFile, given: FileRange, reading: Reading) -> AbstractContextManager[Content]:
    def stream() -> IO[bytes]:
        return open(file.local_path, "rb") if file.local_path else file.stream()

    source = SourceFile(given.file.path, given.file.size, stream)
    return opened(source, format_in(given, reading), reading.options.get("encoding"), may_read_ahead=True)


def _whole_file(file: OpenFile, given: FileRange, reading: Reading) -> Iterator[Spanned]:
    name, info = format_in(given, reading), given.file
    cut = function_of(name, FORMATS[name].cut)
    with opened_whole(file, given, reading) as content:
        if FORMATS[name].encoding != "arrow":
            yield from cut(content, Unpacked(), info.size)
            return
        row = 1
        for table in cut(content, selection_in(reading).choose):
            yield table_span(table, info.path, row)
            row += len(table)


def spans_in(part: Part, given: FileRange, reading: Reading) -> Iterator[Spanned]:
    """With the columns that were asked for, and those that the file's folders give."""
    selection = selection_in(reading)
    encoding = encoding_of(format_in(given, reading), selection)
    for span, content in part.read():
        if encoding == "arrow":
            yield Spanned(span, selection.applied(content, span.path))
        elif encoding == JSON_ROWS:
            yield Spanned(replace(span, notes=notes_for(span, selection)), content)
        else:
            yield Spanned(span, content)


def count_records(file: OpenFile, given: FileRange, reading: Reading) -> int:
    """A damaged part has none. The task that reads it says what is wrong."""
    count = 0
    try:
        for part in parts_of(file, given, reading):
            count += sum(each.span.records for each in part.read()) if part.records is None else part.records
    except NOT_DAMAGE:
        raise
    except (BadInput, JobFailed):
        pass
    return count


def true_rows(file: OpenFile, given: FileRange, reading: Reading, uncounted: list[int]) -> dict[int, int]:
    """The numbers of a range's rows, in a format that does not say how many come before a place."""
    before = count_records(file, FileRange(given.file, 0, given.start), replace(reading, columns=[]))
    return {row: before + row - UNCOUNTED - given.start + 1 for row in uncounted}


class RangeReader:
    """Gives the spans that have records from the position `start` to `stop()`, and perhaps some others."""

    def __init__(
        self,
        scan: FileScan,
        start: int,
        stop: Callable[[], int],
        set_aside: Callable[[JobFailed], None] | None = None,
        may_stop_early: bool = False,
        needed: list[str] | None = None,
    ) -> None:
        """With `set_aside`, each part is checked before it is used, and a damaged one gives no record.

        Columns other than the `needed` may be left out, but only where that changes no record's position.
        """
        self.is_narrowed = False  # Whether the present part lacks some.
        self._needed = needed
        self.reread_seconds = 0.0  # About how long it takes to read the present part again.
        self._scan = scan
        self._start = start
        self._stop = stop
        self._set_aside = set_aside
        self._fetches_ahead = not may_stop_early  # Otherwise, only once one part has proved too little.
        self._number = 0

    def __iter__(self) -> Iterator[Placed]:
        scan, wanted = self._scan, list[tuple[FileRange, int]]()
        for given, end in zip(scan.ranges, accumulate(each.positions for each in scan.ranges), strict=True):
            if end <= self._start:
                self._number += given.records or 0
            elif end - given.positions < self._stop():
                wanted.append((given, end - given.positions))
        files: Any = open_files(scan.reading.root, (given.file for given, _ in wanted), scan.access)
        with closing(files):
            for given, position in wanted:
                if position >= self._stop():
                    return
                with next(files) as file:
                    yield from self._range(file, given, position)

    def _range(self, file: OpenFile, given: FileRange, position: int) -> Iterator[Placed]:
        reading, parts = self._scan.reading, list[Part]()
        try:
            reading, parts = self._parts_of(file, given)
        except BadInput as error:
            self._on_error(error, file, given)
        encoding = encoding_of(format_in(given, reading), selection_in(reading))
        weights = list(accumulate((part.weight + 1 for part in parts), initial=0))
        edges = [position + given.positions * weight // max(1, weights[-1]) for weight in weights]
        fetched, is_empty = 0, not given.start
        for index, (part, (start, end)) in enumerate(zip(parts, pairwise(edges), strict=True)):
            if start >= self._stop():
                return
            is_passed = self._start >= (start + 1 if part.records == 1 else end)
            if is_passed and (given.records is None or part.records is not None):
                self._number += part.records or 0
                continue
            for ahead in range(
                max(index, fetched), min(index + (2 if self._fetches_ahead else 1), len(parts))
            ):
                if parts[ahead].fetch and edges[ahead] < self._stop():
                    file.prefetch(parts[ahead].fetch)
                fetched = ahead + 1
            spans = self._checked(partial(spans_in, part, given, reading), file, given)
            for placed in self._placed(encoding, spans, part, start, end):
                if placed.span.records and placed.position >= self._stop():
                    return
                file.check()  # A job that stops early never comes to the check at the end.
                is_empty = False
                yield placed
            self._fetches_ahead = True
        if is_empty and encoding == "text" and not self._start > position:
            yield Placed(encoding, Span(given.file.path, 1, 0, 0), memoryview(b""), position, 1, self._number)

    def _parts_of(self, file: OpenFile, given: FileRange) -> tuple[Reading, list[Part]]:
        reading, self.is_narrowed = self._scan.reading, False
        # Damage to any column sets a part aside, whichever are needed.
        if self._needed is not None and not self._set_aside and format_in(given, reading) == "parquet":
            narrow = replace(reading, columns=self._needed)
            parts = parts_of(file, given, narrow)
            if all(part.records is not None for part in parts):
                self.is_narrowed = True
                return narrow, parts
        return reading, parts_of(file, given, reading)

    def _checked(
        self, read: Callable[[], Iterator[Spanned]], file: OpenFile, given: FileRange
    ) -> Iterator[Spanned]:
        try:
            if self._set_aside is None:
                yield from read()
                return
            held, size = list[Spanned](), 0
            for each in read():
                held.append(each)
                if (size := size + each.span.size) > _HELD_BYTES_MAX:
                    held.clear()
        except BadInput as error:
            return self._on_error(error, file, given)
        yield from read() if size > _HELD_BYTES_MAX else held

    def _on_error(self, error: BadInput, file: OpenFile, given: FileRange) -> None:
        if isinstance(error, NOT_DAMAGE):
            raise error
        file.check()  # What cannot be parsed may be half of one version and half of another.
        damage = JobFailed(str(error), file=given.file.path)
        if self._set_aside is None:
            raise damage from None
        self._set_aside(damage)

    def _placed(
        self, encoding: str, spans: Iterator[Spanned], part: Part, start: int, end: int
    ) -> Iterator[Placed]:
        """Where a part's length is unknown, its spans come ever nearer to `end`, and the last reaches it."""
        position, records, size, seconds, began = start, 0, 0, 0.0, monotonic()
        marked = _with_last(spans) if part.records is None else ((each, False) for each in spans)
        for (span, content), is_last in marked:
            records, size = records + span.records, size + span.size
            if part.records is not None:
                done, whole = records, max(1, part.records)
            else:
                done, whole = (1, 1) if is_last else (size, size + _EXPANSION * part.weight + (8 << 20))
            # Counted records are evenly apart, so their positions do not depend on where spans end.
            reached = (end - start) * done // whole if part.records is None else (end - start) // whole * done
            following = max(start + reached, position + span.records)
            if following > end:
                raise JobFailed("the file has too many records for its size; upload it", file=span.path)
            seconds += monotonic() - began
            self.reread_seconds = max(seconds, size / _BYTES_A_SECOND_MAX) * whole / max(1, done)
            stride = max(1, (following - position) // max(1, span.records))
            yield Placed(encoding, span, content, position, stride, self._number)
            position, began = following, monotonic()
            self._number += span.records


def _with_last(spans: Iterator[Spanned]) -> Iterator[tuple[Spanned, bool]]:
    return ((each, following is None) for each, following in pairwise(chain(spans, [None])) if each)
