"""Keys in lines of bytes: what the lines are sorted by, and which slot each goes to.

Where keys are whole tab-separated fields, lines are sorted as they are. Otherwise each gets leading
columns that hold what it is partitioned and sorted by, and loses them before the next program.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from ringmr.data.columns.column import Indexes
from ringmr.operators.exchange.key_column import KeyColumn
from ringmr.streaming.settings import TAB, KeySpec, Settings, Split

_NUMBER = re.compile(rb"[ \t]*(-?[0-9]*\.?[0-9]*)")
_PROBES = 24  # In each run of lines, for heavy keys.


def halves(line: bytes, split: Split) -> tuple[bytes, bytes | None]:
    parts = line.split(split.separator, split.fields)
    return (
        (line, None) if len(parts) <= split.fields else (line[: -len(parts[-1]) - len(split[0])], parts[-1])
    )


def _joined(key: bytes, value: bytes | None, separator: bytes) -> bytes:
    return key if value is None else key + separator + value


def with_newlines(lines: bytes) -> bytes:
    """In Hadoop a line ends at CR, LF or both, in a file and in what a program writes."""
    return lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in lines else lines


def rejoined(chunks: Iterable[bytes], split: Split, separator: bytes) -> Iterator[bytes]:
    """With another separator between each key and its value."""
    for chunk in chunks:
        if separator != split.separator:
            lines = [_joined(*halves(line, split), separator) for line in chunk[:-1].split(b"\n")]
            chunk = b"\n".join(lines) + b"\n"
        yield chunk


def part_of(key: bytes, spec: KeySpec, separator: bytes) -> bytes:
    fields = key.split(separator)
    if spec.first > len(fields):
        return b""

    def start_of(field: int) -> int:
        return sum(map(len, fields[: field - 1])) + (field - 1) * len(separator)

    if not spec.last or spec.last > len(fields):
        end = len(key)
    else:
        end = start_of(spec.last) + (spec.last_char or len(fields[spec.last - 1]))
    return key[start_of(spec.first) + spec.first_char - 1 : end]


class Keys:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        separator, self._fields = settings.map_output
        partition_by = settings.partition_by if settings.reduces > 1 else []
        self._sorts_as_is = (
            separator == settings.reduce_separator == settings.key_separator == TAB
            and all(spec.first_char == 1 and not spec.last_char for spec in settings.order_by + partition_by)
            and all(spec.first <= self._last(spec) for spec in settings.order_by)
            and [spec.first for spec in partition_by] in ([], [1])
        )
        if self._sorts_as_is:
            self._slot_fields = self._last(partition_by[0]) if partition_by else self._fields
            columns = [(spec.first, self._last(spec), spec.flags) for spec in settings.order_by]
            columns.append((1, self._fields, ""))
        else:
            self._slot_fields = 1
            flags = [spec.flags for spec in settings.order_by] + [""]
            columns = [(at, at, each) for at, each in enumerate(flags, 2)]
        self.sort_options = (
            []
            if columns == [(1, 1, "")]
            else ["-t\t", *(f"-k{a},{b}{''.join(sorted(set(flags)))}" for a, b, flags in columns)]
        )

    def _last(self, spec: KeySpec) -> int:
        return min(spec.last or self._fields, self._fields)

    def sortable(self, chunks: Iterable[bytes], from_combiner: bool = False) -> Iterator[bytes]:
        # A combiner writes lines like those that it read.
        split = self._settings.reduce_input if from_combiner else self._settings.map_output
        for chunk in chunks:
            if not self._sorts_as_is:
                chunk = b"".join([self._with_columns(line, split) for line in chunk[:-1].split(b"\n")])
            yield chunk

    def _with_columns(self, line: bytes, split: Split) -> bytes:
        settings = self._settings
        key, value = halves(line, split)
        slot_key = b"".join([part_of(key, spec, settings.key_separator) for spec in settings.partition_by])
        columns = [(slot_key if settings.partition_by else key).hex().encode()]
        for spec in settings.order_by:
            part = part_of(key, spec, settings.key_separator)
            number = "n" in spec.flags and _NUMBER.match(part)
            columns.append(number[1] if number else part.hex().encode())
        columns += [key.hex().encode(), _joined(key, value, settings.reduce_separator) + b"\n"]
        return TAB.join(columns)

    def bare(self, chunks: Iterable[bytes]) -> Iterable[bytes]:
        """Sortable lines as the next program reads them."""
        columns = re.compile(rb"^(?:[^\t\n]*\t){%d}" % (len(self._settings.order_by) + 2), re.MULTILINE)
        return chunks if self._sorts_as_is else (columns.sub(b"", chunk) for chunk in chunks)

    def by_slot(self, chunk: bytes) -> Iterator[tuple[int, bytes]]:
        """Sortable lines divided among the reducers, each share in its order."""
        if (count := self._settings.reduces) == 1:
            yield 0, chunk
            return
        starts, key_ends = _key_bounds(chunk, self._slot_fields)
        slots = (KeyColumn.within(chunk, starts, key_ends).hashes % np.uint64(count)).astype(np.intp)
        firsts = np.flatnonzero(np.diff(slots, prepend=count))  # Of runs that share a slot.
        bounds, slots = np.append(starts[firsts], len(chunk)), slots[firsts]
        for slot in np.unique(slots).tolist():
            runs = np.flatnonzero(slots == slot)
            pieces = map(slice, bounds[runs].tolist(), bounds[runs + 1].tolist())
            yield slot, b"".join(map(chunk.__getitem__, pieces))

    def count_heavy(self, chunk: bytes, counts: Counter[bytes]) -> None:
        """Add up the lines of keys that fill a good part of sorted lines."""
        if not self._sorts_as_is or self._settings.order_by:
            return
        split, places = self._settings.map_output, range(len(chunk))

        def key_at(place: int) -> bytes:
            return halves(chunk[chunk.rfind(b"\n", 0, place) + 1 : chunk.find(b"\n", place)], split)[0]

        for key in {key_at((len(chunk) - 1) * probe // _PROBES) for probe in range(_PROBES + 1)}:
            start, end = bisect_left(places, key, key=key_at), bisect_right(places, key, key=key_at)
            counts[key] += chunk.count(b"\n", start, end)


def _key_bounds(chunk: bytes, fields: int) -> tuple[Indexes, Indexes]:
    data = np.frombuffer(chunk, np.uint8)
    marks = np.flatnonzero((data == ord("\t")) | (data == ord("\n")))
    lasts = np.flatnonzero(data.take(marks) == ord("\n"))  # Which of the marks end a line.
    key_ends = np.minimum(np.append(-1, lasts[:-1]) + fields, lasts)
    return np.append(0, marks.take(lasts[:-1]) + 1), marks.take(key_ends)
