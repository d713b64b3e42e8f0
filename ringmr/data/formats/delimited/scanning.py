"""The first reading of a CSV file: where to cut it, and which spellings each of its columns fits.

A file is scanned whole, or in ranges of bytes that can be scanned at the same time. A record belongs to the
range in which it begins. A range cannot know whether a line end is inside quotes, so it guesses where its
first record is. `joined_scans` checks each guess against the end of the range before, and scans again if it
was wrong. The result is that of scanning the file whole.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import pairwise, takewhile
from typing import IO, Any

import pyarrow as pa
from msgspec import Struct

from ringmr.data.formats.delimited.chunks import LINE_END, TAIL_BYTES, Chunks, RecordTooLong
from ringmr.data.formats.delimited.dialect import FileStart, head_of, is_number
from ringmr.data.formats.delimited.evidence import Evidence
from ringmr.data.formats.delimited.quotes import TabQuotes, quotes_are_in_doubt
from ringmr.data.formats.delimited.records import (
    NotData,
    Record,
    divide,
    ending_in_total,
    joined,
    parse,
    parse_regular,
)
from ringmr.data.formats.lines import LINE_BYTES_MAX
from ringmr.data.formats.options import EVERY_COLUMN, ReadOptions, named_types
from ringmr.errors import TooLarge

THREADS = min(8, os.cpu_count() or 1)  # Of an upload. pyarrow lets go of the GIL.
_SHARE_BYTES_MIN = 128 << 10  # Of a chunk, for one thread.
_GUESS_BYTES = 64 << 10  # Looked at to tell whether a range begins inside quotes.
_FILE_END = 1 << 62
_TOTAL = re.compile(rb'(?i)"?(?:(?:grand )?totals?|sum|summe|gesamt|totale|totaal):?"?[,;\t|]')
_LABELS = (
    "the row has words where those below have numbers, as a second header or a row of units does; "
    "remove it, or give those columns the type text with --types"
)

Map = Callable[..., Iterator[Any]]
OpenAt = Callable[[int], AbstractContextManager[IO[bytes]]]  # The file from this byte on.


class Cut(Struct, frozen=True, array_like=True, gc=False):
    """What becomes a span."""

    size: int
    lines: int
    records: int
    is_regular: bool
    ends_in_total: bool = False


class Scan(Struct, array_like=True):
    """Of a file or a range. Its line numbers count from its own start."""

    head: FileStart
    start: int
    stop: int  # Records that begin here or later are left to the next range.
    evidence: list[Evidence]
    cuts: list[Cut] = []
    quotes: TabQuotes | None = None
    is_cut_short: bool = False  # A record that is too long follows the cuts.


def _is_wary(head: FileStart, options: ReadOptions) -> bool:
    """Totals and repeated headers would turn numbers into text. Where all is text, they may be data."""
    return named_types(options).get(EVERY_COLUMN) != "string" and len(head.names) > 1


def not_data_in(head: FileStart, options: ReadOptions) -> NotData:
    repeated = {head.header: "the row repeats the header"} if head.header and _is_wary(head, options) else {}
    return repeated | dict.fromkeys(head.labels, _LABELS)


def scan_file(path: str, read: Callable[[int], bytes], format: str, options: ReadOptions, each: Map) -> Scan:
    """`each` maps a function over the shares of a chunk, and over its columns."""
    chunks = Chunks(read)
    return _Scanner(chunks, _head(path, chunks, format, options), options, each).scan(_FILE_END)


def scan_range(
    path: str,
    open_at: OpenAt,
    format: str,
    options: ReadOptions,
    start: int,
    stop: int,
    is_sure: bool = False,
) -> Scan:
    """With `is_sure`, a record is known to begin at `start`."""
    with open_at(0) as file:
        head = _head(path, chunks := Chunks(file.read), format, options)
        if not start:
            return _Scanner(chunks, head, options).scan(stop)
    start = max(start, head.size)
    with open_at(before := max(0, start - TAIL_BYTES)) as file:
        above = file.read(start - before)
        chunks = Chunks(file.read, start)
        chunks.tail = above
        scanner = _Scanner(chunks, head, options)
        try:
            if not is_sure and start > head.size:
                scanner.guess_start(above[-1:])
        except RecordTooLong:
            return Scan(head, -1, stop, [])
        return scanner.scan(stop)


def joined_scans(
    path: str, scans: Iterable[Scan], scan_again: Callable[[int, int], Scan] | None = None
) -> Scan:
    """The file's scan from those of its ranges, in order. `scan_again` takes a sure start, and a stop."""
    whole, end, lines = None, 0, 0
    for scan in scans:
        if whole and end >= scan.stop:
            continue  # One record covers the range.
        if scan.start != end:
            assert scan_again
            scan = scan_again(end, scan.stop)
        if whole is None:
            whole = scan
        else:
            whole.cuts += scan.cuts
            for evidence, later in zip(whole.evidence, scan.evidence, strict=True):
                evidence.merge(later, lines)
            if whole.quotes and scan.quotes:
                whole.quotes.merge(scan.quotes, lines)
        end += sum(cut.size for cut in scan.cuts)
        lines += sum(cut.lines for cut in scan.cuts)
        if scan.is_cut_short:
            raise _too_long(path, lines + 1)
    assert whole
    if whole.quotes:
        whole.quotes.check(path)
    for evidence in whole.evidence:
        if evidence.are_addresses:
            evidence.keep([])
    return whole


def _too_long(path: str, line: int) -> TooLarge:
    return TooLarge(
        f"{path}, line {line}: the record exceeds {LINE_BYTES_MAX >> 20} MiB, or a quote is not closed"
    )


def _head(path: str, chunks: Chunks, format: str, options: ReadOptions) -> FileStart:
    while True:
        try:
            chunks.extend()
        except RecordTooLong:
            raise _too_long(path, 1) from None
        head = head_of(path, chunks.text, format, options)
        if head.names or chunks.is_final:  # Or there were only empty rows so far.
            return head


class _Scanner:
    def __init__(self, chunks: Chunks, head: FileStart, options: ReadOptions, each: Map = map) -> None:
        self._chunks = chunks
        self._head = head
        self._each = each
        self._width = len(head.names)
        self._is_wary = _is_wary(head, options)
        self._not_data = not_data_in(head, options)
        self._evidence = [Evidence() for _ in head.names]
        self._quotes = TabQuotes() if quotes_are_in_doubt(head, options) else None

    def guess_start(self, last: bytes) -> None:
        """Skip the rest of a line, and then of a quoted field if that leaves fewer bad records."""
        chunks, dialect = self._chunks, self._head.dialect
        chunks.extend(_GUESS_BYTES)
        if last != b"\n" and (last != b"\r" or chunks.text.startswith(b"\n")):
            chunks.drop(chunks.size_before(chunks.position + 1))
        text = chunks.text[: chunks.size_before(chunks.position + _GUESS_BYTES)]
        if not dialect.quote or not self._width:
            return
        quote = re.escape(dialect.quote.encode())
        escape = re.escape(dialect.escape.encode())
        inside = rb"(?:[^%b%b]++|%b.)*+" % (quote, escape, escape) if escape else rb"[^%b]*+" % quote
        outside = rb"[^%b\r\n]*+" % quote
        pattern = rb"(?s)%b%b%b(?:%b%b%b%b)*+" % (inside, quote, outside, quote, inside, quote, outside)
        if (rest := re.match(pattern, text)) and (end := LINE_END.match(text, rest.end())):
            all_read, rest_read = self._divide(text, False)[0], self._divide(text[end.end() :], False)[0]
            gain = _count_bad(all_read) - _count_bad(rest_read)
            if gain > 0 or (gain == 0 and any(len(each.text.splitlines()) > 1 for each in rest_read)):
                chunks.drop(end.end())

    def scan(self, stop: int) -> Scan:
        chunks, line = self._chunks, 1
        scan = Scan(self._head, chunks.position, stop, self._evidence, [], self._quotes)
        head_size, head_lines = (0, 0) if chunks.position else (self._head.size, self._head.lines)
        while chunks.position < stop:
            chunks.drop(head_size)
            cut = self._take(stop, line + head_lines)
            chunks.drop(cut.size)
            if size := head_size + cut.size:
                lines = head_lines + cut.lines
                scan.cuts.append(Cut(size, lines, cut.records, cut.is_regular, cut.ends_in_total))
                line, head_size, head_lines = line + lines, 0, 0
            if chunks.is_final or chunks.position >= stop:
                break
            try:
                chunks.extend(stop - chunks.position)
            except RecordTooLong:
                scan.is_cut_short = True
                break
        return scan

    def _take(self, stop: int, line: int) -> Cut:
        """The whole records that are at hand and begin before `stop`."""
        chunks, dialect, width = self._chunks, self._head.dialect, self._width
        text = chunks.text[: chunks.size_before(stop)]
        if not (text and width):
            return Cut(len(text), len(text.splitlines()), 0, False)
        total_at = self._total_position() - chunks.position
        each = self._each if len(shares := self._shares(text)) > 1 else map
        parse_share = partial(parse_regular, dialect=dialect, width=width, not_data=self._not_data)
        tables = [] if 0 <= total_at < len(text) else list(takewhile(bool, each(parse_share, shares)))
        lines: Sequence[int]
        if len(tables) == len(shares):
            records, table = None, pa.concat_tables(tables)
            cut, lines = Cut(len(text), len(table), len(table), True), range(line, line + len(table))
        else:
            records, size = self._divide(chunks.text, chunks.is_final, len(text))
            text = chunks.text[:size]
            has_total = 0 <= total_at < size and records[-1].line == len(text[:total_at].splitlines())
            records = ending_in_total(records) if has_total else records
            cut = Cut(size, len(text.splitlines()), len(records), False, has_total)
            lines = [line + record.line for record in records if not record.problem]
            table = parse(joined(records), dialect, width, dict.fromkeys(range(width), pa.string()))
        assert len(table) == len(lines)
        if self._quotes:
            self._quotes.add(text, records, width, line)
        list(each(partial(Evidence.add, lines=lines), self._evidence, table.columns))
        return cut

    def _divide(self, text: bytes, is_final: bool, limit: int | None = None) -> tuple[list[Record], int]:
        return divide(text, self._head.dialect, self._width, self._not_data, is_final, limit)

    def _shares(self, text: bytes) -> list[bytes]:
        """One for each thread."""
        step = len(text) if self._each is map else max(_SHARE_BYTES_MIN, len(text) // THREADS + 1)
        ends = {text.find(b"\n", at) + 1 or len(text) for at in range(step, len(text), step)}
        return [text[start:stop] for start, stop in pairwise(sorted({0, *ends, len(text)}))]

    def _total_position(self) -> int:
        """Of the last line, if it has sums: a label in place of a number, or beside empty fields."""
        size = self._chunks.file_size
        if size is None or not self._is_wary:
            return _FILE_END
        tail = self._chunks.tail[-(size - self._head.size) :]
        text = tail.rstrip(b"\r\n")
        lines = text.splitlines()[-2:]
        if len(lines) < 2 or not _TOTAL.match(lines[1]):
            return _FILE_END
        reader = self._head.dialect.reader
        above, last = (next(reader([line.decode(errors="replace")]), []) or [""] for line in lines)
        is_odd = is_number(above[0]) or sum(map(bool, last)) < sum(map(bool, above))
        if not (is_odd and any(map(is_number, last))):
            return _FILE_END
        return size - len(tail) + len(text) - len(lines[1])


def _count_bad(records: list[Record]) -> int:
    return sum(bool(record.problem) for record in records)
