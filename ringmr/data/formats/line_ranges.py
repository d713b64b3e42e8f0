"""Reading text and JSON Lines from the middle of a file.

A range is read in cells, which end at multiples of a fixed size. A cell has the lines from the first line
start at or after its beginning up to the first at or after its end. Neighbours find that place by the same
search from the same byte, so each line is in one cell.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import chain, pairwise
from typing import NamedTuple

from ringmr.data.encoding.blocks import BLOCK_BYTES, Span
from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.formats.lines import (
    CR_BETWEEN_LINES,
    CR_BETWEEN_VALUES,
    HAS_LONE_CR,
    LINE_BYTES_MAX,
    LONE_CR,
    count_lines,
    ends_a_line_at_cr,
)
from ringmr.data.formats.opening import has_plain_lines
from ringmr.data.formats.parts import Part, Spanned
from ringmr.errors import JobFailed
from ringmr.model.file_inputs import UNCOUNTED, FileRange, LineCount, Reading

LOCAL_CELL_BYTES = 1 << 20  # It stays in the processor's cache.
REMOTE_CELL_BYTES = 4 << 20  # It is worth a request.
_FIRST_CELL_BYTES = 128 << 10  # A job with a limit often needs no more of a file.
_SEARCH_BYTES = 4 << 10  # Read first in search of a line's end.


class _Cell(NamedTuple):
    first: int
    data: bytes
    lines: int
    notes: bytes = b""
    is_cut_short: bool = False  # Its last line is too long.


class _Lines:
    def __init__(self, file: OpenFile, is_json: bool) -> None:
        self._file = file
        self._between = CR_BETWEEN_VALUES if is_json else CR_BETWEEN_LINES
        self._ends_lines_at_cr = cache(self._block_ends_lines_at_cr)
        self.cell_bytes = LOCAL_CELL_BYTES if file.local_path else REMOTE_CELL_BYTES

    def cells(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        step = self.cell_bytes
        inner = range(start - start % step + step, stop, step)
        first = [_FIRST_CELL_BYTES] if start < _FIRST_CELL_BYTES < min(stop, step) else []
        return pairwise([start, *first, *inner, stop] if start < stop else [])

    def _line_start(self, offset: int) -> int | None:
        """The first at or after `offset`, or the end of the file. None if that is too far away."""
        if not 0 < offset < self._file.size:
            return min(offset, self._file.size)
        reach = _SEARCH_BYTES
        while reach <= LINE_BYTES_MAX:
            text = self._file.read_at(offset - 1, reach)
            end = text.find(b"\n") + 1
            if text.find(b"\r", 0, end or None) >= 0 and (at_cr := self._between.search(text)):
                end = min(at_cr.end(), end or len(text))
            if end or len(text) < reach:
                return offset - 1 + (end or len(text))
            reach *= 4
        return None

    def cell(self, start: int, stop: int) -> _Cell:
        first = self._line_start(start)
        if first is None:  # The cell in which that line starts says so.
            return _Cell(start, b"", 0)
        end = self._line_start(stop)
        if not (data := self._file.read_at(first, (end or stop) - first)):
            return _Cell(first, b"", 0)
        if b"\r" in data and LONE_CR.search(data) and self._has_lines_ending_at_cr(first, data):
            return _Cell(first, data, len(data.splitlines()), HAS_LONE_CR, end is None)
        return _Cell(first, data, count_lines(data), b"", end is None)

    def _has_lines_ending_at_cr(self, first: int, data: bytes) -> bool:
        return ends_a_line_at_cr(data, self._between) or self._ends_lines_at_cr(first // BLOCK_BYTES)

    def _block_ends_lines_at_cr(self, block: int) -> bool:
        """In JSON a CR may be white space. As in an upload, a block's worth of the file around it decides."""
        start = block * BLOCK_BYTES
        cell = self._file.read_at(start, (self._line_start(start + BLOCK_BYTES) or start) - start)
        return ends_a_line_at_cr(cell, self._between)

    def spans(self, path: str, start: int, stop: int) -> Iterator[Spanned]:
        cell = self.cell(start, stop)
        line = UNCOUNTED + cell.first if cell.first else 1
        if cell.is_cut_short:
            raise JobFailed(f"the line exceeds {LINE_BYTES_MAX >> 20} MiB", "", path, line + cell.lines - 1)
        if cell.lines:
            yield Spanned(Span(path, line, cell.lines, len(cell.data), cell.notes), memoryview(cell.data))


def _parts(file: OpenFile, given: FileRange, reading: Reading, is_json: bool) -> list[Part] | None:
    lines, info, encoding = _Lines(file, is_json), given.file, reading.options.get("encoding")
    if given.size == info.size <= lines.cell_bytes or not has_plain_lines(file, info, encoding):
        return None
    return [
        Part(
            stop - start,
            partial(lines.spans, info.path, start, stop),
            fetch=[(max(0, start - 1), stop - start + 4 * _SEARCH_BYTES)],
        )
        for start, stop in lines.cells(given.start, given.stop)
    ]


text_parts = partial(_parts, is_json=False)
jsonl_parts = partial(_parts, is_json=True)


def true_lines(
    file: OpenFile, given: FileRange, is_json: bool, uncounted: list[int], known: LineCount
) -> tuple[dict[int, int], LineCount]:
    """The numbers of a range's uncounted lines, and a count from which to go on. `known` is before them."""
    lines, left, found = _Lines(file, is_json), sorted(set(uncounted), reverse=True), dict[int, int]()
    before = known.lines
    own = lines.cells(max(known.offset, given.start), given.stop)
    for start, stop in chain(lines.cells(known.offset, given.start), own):
        file.prefetch([(stop - 1, lines.cell_bytes + 4 * _SEARCH_BYTES)])
        cell = lines.cell(start, stop)
        if cell.lines and start % lines.cell_bytes == 0:
            known = LineCount(cell.first, start, before)
        while left and (index := left[-1] - UNCOUNTED - cell.first) < cell.lines:
            found[left.pop()] = before + index + 1
        if not left:
            break
        before += cell.lines
    return found, known
