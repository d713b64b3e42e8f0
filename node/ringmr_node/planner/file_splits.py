"""Dividing files that are read in place among tasks: large ones into ranges, and small ones into groups."""

import math
from collections.abc import Iterator

from ringmr.model.file_inputs import FileRange
from ringmr.model.sources import FileSplit

SPLITS_MAX = 4096  # Past this, splits grow. Slow tasks still hand on their ranges as they run.


def cut_into(given: FileRange, count: int) -> list[FileRange]:
    if not given.may_cut or count < 2:
        return [given]
    count = min(count, given.size)
    return given.cut([given.start + given.size * at // count for at in range(1, count)])


def even_splits(ranges: list[FileRange], share: float, input: int, offset: int) -> Iterator[FileSplit]:
    """Each costs about `share`. With no ranges there is one, which reads nothing."""
    group, room = list[FileRange](), share
    for given in ranges:
        for part in cut_into(given, round(given.size / share)) if given.size > share else (given,):
            if group and part.cost > 2 * room:
                yield FileSplit.of(group, input, offset)
                offset += sum(each.records or 0 for each in group)
                group, room = [], share + min(max(room, -share / 4), share / 4)  # Rounding must not add up.
            group.append(part)
            room -= part.cost
    yield FileSplit.of(group, input, offset)


def splits_between_files(
    ranges: list[FileRange], part_bytes: int, slack: float, group_bytes: int, group_files: int, input: int
) -> Iterator[FileSplit]:
    """A part of a file has a task to itself, as in Hadoop. Whole files may share one."""
    group, size = list[FileRange](), 0
    for given in ranges:
        parts = cut_into(given, min(SPLITS_MAX, math.ceil(given.size / part_bytes - slack)))
        if group and (len(parts) > 1 or size + given.size > group_bytes or len(group) >= group_files):
            yield FileSplit.of(group, input)
            group, size = [], 0
        if len(parts) > 1:
            yield from (FileSplit.of([part], input) for part in parts)
        else:
            group.append(given)
            size += given.size
    if group or not ranges:
        yield FileSplit.of(group, input)
