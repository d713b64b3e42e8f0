"""The first reading of a CSV file: where to cut it, and which spellings each of its columns fits."""

import os
import re
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise, takewhile
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.formats.delimited import formulas
from ringmr.data.formats.delimited.dialect import Dialect, head_of, is_number
from ringmr.data.formats.delimited.precision import floats_hold
from ringmr.data.formats.delimited.quotes import TabQuotes
from ringmr.data.formats.delimited.records import NotData, divide, joined, parse, parse_regular
from ringmr.data.formats.delimited.spellings import ON_DEMAND, SPELLINGS, fitting
from ringmr.data.formats.lines import LINE_BYTES_MAX
from ringmr.data.formats.opening import Content
from ringmr.data.formats.options import EVERY_COLUMN, TYPES, ReadOptions, named_types
from ringmr.errors import TooLarge

SPAN_BYTES = 1 << 20  # Parsed at a time, here and by tasks.
THREADS = min(8, os.cpu_count() or 1)  # pyarrow lets go of the GIL.
_PART_BYTES_MIN = 128 << 10
_TAIL_BYTES = 64 << 10
_TOTAL = re.compile(rb'(?i)"?(?:(?:grand )?totals?|sum|summe|gesamt|totale|totaal):?"?[,;\t|]')
_LABELS = (
    "the row has words where those below have numbers, as a second header or a row of units does; "
    "remove it, or give those columns the type text with --types"
)
_ADDRESS = r"^ *\d{1,3}(?:\.(?:1\d\d|2[0-4]\d|25[0-5])){3} *$"  # IPv4, where it looks like grouped digits.


class Part(NamedTuple):
    """What becomes a span."""

    size: int
    line: int
    records: int
    is_regular: bool


class Evidence:
    """What the fields of one column of one file have shown."""

    def __init__(self) -> None:
        self.fits = SPELLINGS.keys() - ON_DEMAND
        self.example: tuple[int, str] | None = None  # A line and a field whose reading depends on the side.
        self.floats_hold = True
        self.has_guards = False
        self.has_formulas = False
        self.are_addresses: bool | None = None  # None until a field has been seen.

    def add(self, column: pa.ChunkedArray, lines: range | list[int], has_apostrophes: bool) -> None:
        if not (self.fits or has_apostrophes):  # It is text, whatever follows.
            self.are_addresses = False
            return
        fields = column.combine_chunks()
        if self.fits:
            self.fits = fitting(fields, self.fits)
        if self.floats_hold and "int" not in self.fits:
            spelling = next((name for name in ("float", "float.", "float,") if name in self.fits), None)
            self.floats_hold = not spelling or floats_hold(fields, spelling)
        if self.are_addresses is not False and "missing" not in self.fits:
            self.are_addresses = (
                "int," in self.fits
                and "integer" not in self.fits
                and len(_matching(fields, _ADDRESS)) == len(_matching(fields, r"\d"))
            )
        if not self.example and len(self.sides) > 1:
            at = pc.index(pc.match_substring_regex(fields, r"\d[-.,/]"), True).as_py()
            self.example = (lines[at], fields[at].as_py()) if at >= 0 else None
        if has_apostrophes and not self.fits and not self.has_formulas:
            self.has_guards |= len(_matching(fields, formulas.SURELY_GUARDED)) > 0
            bare = _matching(fields, formulas.BARE)
            self.has_formulas = len(_matching(bare, formulas.HARMLESS)) < len(bare)

    @property
    def types(self) -> set[str]:
        """Those that hold every field."""
        types = {SPELLINGS[name].type for name in self.fits}
        return types if self.floats_hold else types - {TYPES["float"]}

    @property
    def sides(self) -> set[str]:
        """The decimal marks or the orders of dates that it may have, unless it reads the same with all."""
        return (
            set()
            if self.fits & {"integer", "missing"}
            else {SPELLINGS[name].side for name in self.fits} - {""}
        )


def _matching(fields: pa.Array, pattern: str) -> pa.Array:
    return fields.filter(pc.match_substring_regex(fields, pattern))


def _total_row(text: bytes, dialect: Dialect) -> bytes | None:
    """The last line, if it has sums: a label in place of a number, or beside empty fields."""
    lines = text[-_TAIL_BYTES:].rstrip(b"\r\n").splitlines()[-2:]
    if len(lines) < 2 or not _TOTAL.match(lines[1]):
        return None
    above, last = (next(dialect.reader([line.decode(errors="replace")]), []) or [""] for line in lines)
    is_odd = is_number(above[0]) or sum(map(bool, last)) < sum(map(bool, above))
    return lines[1] if is_odd and any(map(is_number, last)) else None


class Scan:
    def __init__(self, content: Content, format: str, options: ReadOptions, threads: Executor) -> None:
        self._threads = threads
        self.path = content.path
        self.parts: list[Part] = []
        self._content = content
        self._held = b""
        self._has_ended = False
        text = self._lines(b"", 1)
        self.head = head = head_of(self.path, text, format, options)
        while not head.names and not self._has_ended:  # Nothing but empty rows so far.
            text = self._lines(text, 1)
            self.head = head = head_of(self.path, text, format, options)
        self.evidence = [Evidence() for _ in head.names]
        # Such lines would turn numbers into text, or count them twice. Where all is text, they may be data.
        self._is_wary = named_types(options).get(EVERY_COLUMN) != "string" and len(head.names) > 1
        self.not_data: NotData = (
            {head.header: "the row repeats the header"} if self._is_wary and head.header else {}
        )
        self.not_data |= dict.fromkeys(head.labels, _LABELS)
        self._quotes = TabQuotes(self.path, head.dialect, len(head.names), options)
        line, skipped, skipped_lines = 1, head.size, head.lines
        while text:
            size, records, is_regular = self._take(text[skipped:], line + skipped_lines)
            if size := size + skipped:
                self.parts.append(Part(size, line, records, is_regular))
                taken = text[:size]
                line += skipped_lines + records if is_regular else len(taken.splitlines())
            text, skipped, skipped_lines = self._lines(text[size:], line), 0, 0
        for evidence in self.evidence:
            if evidence.are_addresses:
                evidence.fits = set()
        self.checksum = content.finish().checksum
        del self._content, self._threads, self._quotes

    def _lines(self, unused: bytes, line: int) -> bytes:
        """`unused`, and more whole lines."""
        text = unused + self._held
        while not self._has_ended:
            if len(text) > LINE_BYTES_MAX:
                raise TooLarge(
                    f"{self.path}, line {line}: the record exceeds {LINE_BYTES_MAX >> 20} MiB, "
                    "or a quote is not closed"
                )
            more = self._content.read(wanted := max(SPAN_BYTES, len(text)))
            text += more
            self._has_ended = len(more) < wanted
            end = max(last := text.rfind(b"\n"), text.rfind(b"\r", last + 1, -1)) + 1
            if end > len(unused) and not self._has_ended:
                self._held = text[end:]
                return text[:end]
        self._held = b""
        return text

    def _take(self, text: bytes, line: int) -> tuple[int, int, bool]:
        """Of the whole records that `text` begins with: their size, their number, and if they are regular."""
        dialect, width = self.head.dialect, len(self.head.names)
        if not (text and width):
            return len(text), 0, False
        if self._has_ended and self._is_wary and (total := _total_row(text, dialect)):
            self.not_data[total] = "the last row is a total, not a record; remove it"
        parse_part = partial(parse_regular, dialect=dialect, width=width, not_data=self.not_data)
        each = self._threads.map if len(parts := _line_parts(text)) > 1 else map
        tables = list(takewhile(bool, each(parse_part, parts)))
        lines: range | list[int]
        if is_regular := len(tables) == len(parts):
            table = pa.concat_tables(tables)
            size, count, lines = len(text), len(table), range(line, line + len(table))
        else:
            records, size = divide(text, dialect, width, self.not_data, self._has_ended)
            self._quotes.check_records(records, line)
            count, lines = len(records), [line + record.line for record in records if not record.problem]
            table = parse(joined(records), dialect, width, dict.fromkeys(range(width), pa.string()))
        assert len(table) == len(lines)
        self._quotes.check_text(text, size, line)
        add = partial(Evidence.add, lines=lines, has_apostrophes=b"'" in text)
        list(each(add, self.evidence, table.columns))
        return size, count, is_regular


def _line_parts(text: bytes) -> list[bytes]:
    """One for each thread."""
    step = max(_PART_BYTES_MIN, len(text) // THREADS + 1)
    ends = {text.find(b"\n", at) + 1 or len(text) for at in range(step, len(text), step)}
    return [text[start:stop] for start, stop in pairwise(sorted({0, *ends, len(text)}))]
