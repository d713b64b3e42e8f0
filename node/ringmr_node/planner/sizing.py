"""How many tasks read a source, and into how many slots an exchange divides its records."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from ringmr.data.encoding.blocks import Packer, checksum
from ringmr.data.filesystems.compression import compression_of
from ringmr.errors import BadInput
from ringmr.model.file_inputs import FILE_COST_BYTES, FileRange, FileSet
from ringmr.model.graph import Splitting
from ringmr.model.manifest import COPIES, Block, Manifest, StoredFile
from ringmr.model.sources import (
    POSITION_BITS,
    BlockSplit,
    BucketPart,
    BucketSplit,
    FileSplit,
    InputSplit,
    JobInput,
)
from ringmr_node.planner.covers import Cover, cuts_around, groups_around
from ringmr_node.planner.file_splits import SPLITS_MAX, cut_into, even_splits, splits_between_files

SLOTS_MAX = 256  # Pieces number tasks x slots, so past this slots grow and spill instead.
_MERGED_BYTES_MAX = 3 << 20  # Of pieces. A task's fixed cost is then a tenth of its time, or less.
_FILES_PER_TASK = 200  # Each file has a fixed cost, however small it is.
_FILE_TASKS_MAX = 20_000  # Of one file.
_SLACK = 0.1  # Of a file's part: so much more does not make another one.


class _Run(NamedTuple):
    """Records that stay in one task: a block or a file. With `tasks`, a file that is divided."""

    records: int
    size: int
    placement: int = 0
    tasks: int = 1


@dataclass(frozen=True, slots=True)
class Capacity:
    nodes: int
    workers: int

    def slots(self, size: int, slot_bytes: int) -> int:
        """A multiple of the nodes, so that each owns as many."""
        wanted = max(self.workers, min(SLOTS_MAX, size // slot_bytes))
        return wanted if wanted < self.nodes else -(-wanted // self.nodes) * self.nodes

    def splits(
        self, inputs: dict[int, JobInput], splitting: Splitting, kept: Sequence[Cover] = ()
    ) -> list[InputSplit]:
        """`inputs` are by their places among the job's. What they still hold of the `kept` stays a split."""
        if not inputs:
            return [BlockSplit(0, 1, [])]
        if splitting.between == "files":
            return list(self._file_splits(inputs, splitting))
        splits, offset = list[InputSplit](), 0
        for (is_bucket, index), places in groupby(inputs, lambda at: _kind(at, inputs[at])):
            run = [inputs[at] for at in places]
            if index is not None:
                ranges = (inputs[index].files or FileSet()).ranges
                for group, is_kept in groups_around(ranges, kept) if kept else [(ranges, False)]:
                    whole = [FileSplit.of(group, index, offset)] if is_kept else []
                    splits += whole or self._range_splits(group, splitting, index, offset)
                    offset += sum(given.records or 0 for given in group)
                continue
            if is_bucket:
                splits += self._bucket_splits([part for given in run for part in given.parts], splitting)
                continue
            blocks = [block for given in run for block in given.manifest.blocks]
            if blocks and splitting.between == "records" and not any(block.records for block in blocks):
                splits.append(BlockSplit(0, 1, blocks[:1], offset))  # A table with no rows still has columns.
                continue
            cuts_of = partial(self._block_cuts, splitting)
            splits += _cut(blocks, cuts_around(blocks, kept, cuts_of) if kept else cuts_of(blocks), offset)
            offset += sum(block.records for block in blocks)
        return splits

    def _block_cuts(self, splitting: Splitting, blocks: list[Block]) -> list[int]:
        runs = [_Run(block.records, block.size, block.placement) for block in blocks]
        return self._cuts(runs, splitting, sum(block.size for block in blocks))

    def _range_splits(
        self, ranges: list[FileRange], splitting: Splitting, input: int, offset: int
    ) -> Iterator[FileSplit]:
        ranges = self._for_every_worker(ranges) if splitting.bytes_min < FILE_COST_BYTES else ranges
        return even_splits(ranges, self._file_share(ranges, splitting), input, offset)

    def _share(self, size: int, splitting: Splitting) -> float:
        """Of that much input, what each task gets if every worker gets as many tasks."""
        rounds = max(1, math.ceil(size / (self.workers * splitting.bytes_max)))
        return size / max(1, min(rounds * self.workers, size // splitting.bytes_min))

    def _for_every_worker(self, ranges: list[FileRange]) -> list[FileRange]:
        """Even a file that costs less to read than to open is divided."""
        size = max(1, sum(given.size for given in ranges))
        return [part for given in ranges for part in cut_into(given, round(self.workers * given.size / size))]

    def _file_share(self, ranges: list[FileRange], splitting: Splitting) -> float:
        cost = sum(given.cost for given in ranges)
        bytes_max = max(splitting.bytes_max, cost // max(SPLITS_MAX, 4 * self.workers))
        return max(1.0, self._share(cost, replace(splitting, bytes_max=bytes_max)))

    def _groups(self, runs: list[_Run], splitting: Splitting, size: int) -> list[list[_Run]]:
        """Tasks of whole blocks are equal. Others shrink towards the end, so workers finish together."""
        groups: list[list[_Run]] = []
        is_even, share = splitting.between == "blocks", self._share(size, splitting)
        room, left = 0.0, size
        for run in runs:
            fits = bool(groups) and run.size <= (2 * room if is_even else room)
            if groups and (not run.records or (fits and self._may_join(groups[-1], run, splitting))):
                groups[-1].append(run)
            elif is_even:
                groups.append([run])
                room = share + (room if run.size > 2 * room else 0)  # Rounding to blocks must not add up.
            else:
                groups.append([run])
                room = min(splitting.bytes_max, max(splitting.bytes_min, left // self.workers))
            room -= run.size
            left -= run.size
        return groups

    def _may_join(self, group: list[_Run], run: _Run, splitting: Splitting) -> bool:
        if splitting.between == "files":
            return group[0].tasks == run.tasks == 1 and len(group) < _FILES_PER_TASK
        is_everywhere = self.nodes <= COPIES
        return is_everywhere or run.placement == group[-1].placement or run.size < splitting.bytes_min

    def _cuts(self, runs: list[_Run], splitting: Splitting, size: int) -> list[int]:
        """The record at which each task starts, and then their number."""
        cuts, share = [0], max(splitting.bytes_min, size // self.workers)
        for group in self._groups(runs, splitting, size):
            start, records, tasks = cuts[-1], sum(run.records for run in group), group[0].tasks
            if splitting.between == "records":
                tasks = max(1, sum(run.size for run in group) // share)
            tasks = min(tasks, records)
            cuts += [start + records * (task + 1) // tasks for task in range(tasks)]
        return cuts

    def _file_splits(self, inputs: dict[int, JobInput], splitting: Splitting) -> Iterator[InputSplit]:
        size = sum(max(given.size, given.manifest.size) for given in inputs.values())
        least, most = splitting.file_bytes
        part_bytes = max(1, least, min(most, math.ceil(size / splitting.tasks)))
        splitting = replace(splitting, bytes_max=min(splitting.bytes_max, part_bytes))
        for index, given in inputs.items():
            if given.parts:
                raise BadInput(f"{given.label} holds no files, and this job reads files")
            if given.files:
                room = min(splitting.bytes_max, max(splitting.bytes_min, size // self.workers))
                ranges = given.files.ranges
                yield from splits_between_files(ranges, part_bytes, _SLACK, room, _FILES_PER_TASK, index)
                continue
            runs = [_file_run(file, part_bytes) for file in _files_in(given.manifest) if file.records]
            splits = _cut(given.manifest.blocks, self._cuts(runs, splitting, size), 0)
            yield from (replace(split, input=index) for split in (*splits, *_empty_files(given.manifest)))

    def _bucket_splits(self, parts: list[BucketPart], splitting: Splitting) -> Iterator[InputSplit]:
        share = max(1.0, self._share(sum(part.size for part in parts), splitting))
        for part in parts:
            partitions = list(part.sizes)
            count = max(1, min(round(part.size / share), len(partitions)))
            for index in range(count):
                sizes = {partition: part.sizes[partition] for partition in partitions[index::count]}
                keys = part.keys and {partition: part.keys[partition] for partition in sizes}
                yield BucketSplit(0, len(sizes) << POSITION_BITS, replace(part, sizes=sizes, keys=keys))


def _kind(index: int, given: JobInput) -> tuple[bool, int | None]:
    """Neighbouring inputs of one kind are divided together. Files in place are each a kind of their own."""
    return bool(given.parts), index if given.files else None


def tasks_for(size: int, slots: int, least: int, nodes: int) -> int:
    """For slots that turned out to hold `size` bytes. Each task gets as many, and they have one owner."""
    counts = range(nodes, slots, max(1, nodes))
    least = max(1, least, size // _MERGED_BYTES_MAX)
    return next((count for count in counts if count >= least and not slots % count), slots)


def splits_at(given: JobInput, cuts: Sequence[int]) -> list[InputSplit]:
    """For a source whose tasks the job has chosen."""
    blocks = given.manifest.blocks
    if given.files or given.parts or cuts[-1] != given.manifest.records:
        raise BadInput(f"{given.label} is not the {cuts[-1]:,} stored records that the job divides")
    filled = _cut(blocks, list(dict.fromkeys(cuts)), 0)
    return [next(filled) if start < stop else BlockSplit(0, 1, [], start) for start, stop in pairwise(cuts)]


def _cut(blocks: list[Block], cuts: Sequence[int], offset: int) -> Iterator[BlockSplit]:
    """A block with no records goes on with the record before it, so it goes where that does."""
    starts = [0, *accumulate(block.records for block in blocks)]
    for start, stop in pairwise(cuts):
        first, end = bisect_right(starts, start) - 1, bisect_left(starts, stop)
        while end < len(blocks) and not blocks[end].records:
            end += 1
        yield BlockSplit(
            start - starts[first], stop - starts[first], blocks[first:end], offset + starts[first]
        )


def _files_in(manifest: Manifest) -> list[StoredFile]:
    """A job's result has none, and counts as one."""
    if sum(file.records for file in manifest.files) == manifest.records:
        return manifest.files
    return [StoredFile("", sum(block.size for block in manifest.blocks), 0, records=manifest.records)]


def _file_run(file: StoredFile, part_bytes: int) -> _Run:
    tasks = 1 if compression_of(file.path) else math.ceil(file.size / part_bytes - _SLACK)
    return _Run(file.records, file.size, tasks=max(1, min(_FILE_TASKS_MAX, tasks)))


def _empty_files(manifest: Manifest) -> Iterator[BlockSplit]:
    """An empty file is in no block, but it is read too. It gets a span with one record of no bytes."""
    paths = [file.path for file in manifest.files if not (file.size or file.records)]
    if not (manifest.files or manifest.records):
        paths = [""]
    for at in range(0, len(paths), _FILES_PER_TASK):
        packer = Packer("text")
        blocks = [block for path in paths[at : at + _FILES_PER_TASK] for block in packer.add(b"", 1, path)]
        for data, records, *_ in [*blocks, *packer.flush()]:
            yield BlockSplit(0, records, [Block("0" * 8, 0, checksum(data), len(data), records, data)])
