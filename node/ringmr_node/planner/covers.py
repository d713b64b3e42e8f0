"""Dividing an input as an earlier job did, wherever it is still the same, so that its tasks' output fits.

New data then gets tasks of its own, however the input or the ring has grown. This only proposes cuts: whether
output is reused is decided afterwards, by the digest of what each task reads.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeVar

import msgspec

from ringmr.data.encoding.blocks import checksum
from ringmr.model.file_inputs import FileRange
from ringmr.model.manifest import Block
from ringmr.model.sources import BlockSplit, FileSplit, InputSplit

Place = tuple[int, int]  # A range of a file, by its index, and a number of bytes into it.
P = TypeVar("P", int, Place)


class Cover(NamedTuple):
    """What a split reads, in terms of content alone: not of segments, nor of its place in the input."""

    digest: int
    anchor: int  # Stands for its first block or file.
    length: int  # The number of its blocks or ranges.
    start: int  # A record of its blocks, or a byte of its first file.
    stop: int  # Likewise, or a byte of its last file.


def _digest(value: object) -> int:
    return checksum(msgspec.msgpack.encode(value))


def _of_blocks(blocks: list[Block], start: int, stop: int) -> Cover:
    content = [(each.checksum, each.size, each.records, each.is_mixed) for each in blocks]
    return Cover(
        _digest((content, start, stop)), blocks[0].checksum if blocks else 0, len(blocks), start, stop
    )


def _anchor(given: FileRange) -> int:
    return _digest(given.file.path)


def _of_ranges(ranges: list[FileRange]) -> Cover:
    if not ranges:
        return Cover(_digest(ranges), 0, 0, 0, 0)
    return Cover(_digest(ranges), _anchor(ranges[0]), len(ranges), ranges[0].start, ranges[-1].stop)


def cover_of(split: InputSplit) -> Cover | None:
    """None if there is no telling whether it has changed."""
    if isinstance(split, BlockSplit):
        return _of_blocks(split.blocks, split.start, split.stop)
    if isinstance(split, FileSplit) and all(each.file.version for each in split.ranges):
        return _of_ranges(split.ranges)
    return None


def _disjoint(spans: Iterable[tuple[P, P]]) -> list[tuple[P, P]]:
    """In order. Of those that overlap, the one that came first stays."""
    chosen: list[tuple[P, P]] = []
    for start, stop in spans:
        at = bisect_left(chosen, (start, stop))
        if (at == 0 or chosen[at - 1][1] <= start) and (at == len(chosen) or stop <= chosen[at][0]):
            chosen.insert(at, (start, stop))
    return chosen


def _indexes(anchors: Iterable[int]) -> dict[int, list[int]]:
    found = defaultdict(list)
    for at, anchor in enumerate(anchors):
        found[anchor].append(at)
    return found


def cuts_around(
    blocks: list[Block], kept: Sequence[Cover], cuts_of: Callable[[list[Block]], list[int]]
) -> list[int]:
    """The record at which each task starts, and then their number. `cuts_of` divides what is new."""
    starts = [0, *accumulate(block.records for block in blocks)]
    places = _indexes(block.checksum for block in blocks)
    spans = _disjoint(
        (starts[at] + cover.start, starts[at] + cover.stop)
        for cover in dict.fromkeys(kept)
        for at in places.get(cover.anchor, ())
        if _of_blocks(blocks[at : at + cover.length], cover.start, cover.stop) == cover
    )
    cuts, done = {0}, 0
    for start, stop in [*spans, (starts[-1], starts[-1])]:
        if done < start:
            first, end = bisect_right(starts, done) - 1, bisect_left(starts, start)
            new = (starts[first] + cut for cut in cuts_of(blocks[first:end]))
            cuts.update(cut for cut in new if done < cut < start)
        cuts.update((start, done := stop))
    return sorted(cuts)


def _between(ranges: list[FileRange], start: Place, stop: Place) -> list[FileRange]:
    found = []
    for at in range(start[0], stop[0] + bool(stop[1])):
        whole = ranges[at]
        first = whole.start + (start[1] if at == start[0] else 0)
        end = whole.start + stop[1] if at == stop[0] else whole.stop
        is_whole = (first, end) == (whole.start, whole.stop)
        found.append(whole if is_whole else FileRange(whole.file, first, end, whole.may_cut))
    return found


def _span_at(ranges: list[FileRange], at: int, cover: Cover) -> tuple[Place, Place] | None:
    if (last := at + cover.length - 1) >= len(ranges):
        return None
    into_first, into_last = cover.start - ranges[at].start, cover.stop - ranges[last].start
    if not (0 <= into_first < max(1, ranges[at].size) and 0 <= into_last <= ranges[last].size):
        return None
    span = (at, into_first), (last + 1, 0) if into_last == ranges[last].size else (last, into_last)
    return span if _of_ranges(_between(ranges, *span)) == cover else None


def groups_around(ranges: list[FileRange], kept: Sequence[Cover]) -> Iterator[tuple[list[FileRange], bool]]:
    """All of the ranges in order, each group with whether it was one task. The rest is yet to be cut."""
    places = _indexes(map(_anchor, ranges))
    found = (
        _span_at(ranges, at, cover) for cover in dict.fromkeys(kept) for at in places.get(cover.anchor, ())
    )
    done, end = (0, 0), (len(ranges), 0)
    for start, stop in _disjoint(filter(None, found)):
        if done < start:
            yield _between(ranges, done, start), False
        yield _between(ranges, start, stop), True
        done = stop
    if done < end or not ranges:
        yield _between(ranges, done, end), False
