"""How a Plan divides its input into tasks and its keys into slots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import cast

from msgspec.structs import replace

from ringmr.model.manifest import Block
from ringmr.model.plan import POSITION_BITS, BucketPart, InputSplit, Source

UNIT_BYTES_MIN = 256 << 10  # Below this, another task costs more than it gains. Slow tasks split later.
UNIT_BYTES_MAX = 20 << 20  # Raising it helps combiners, and makes a death cost more.
SLOT_BYTES = 8 << 20  # Input per slot: small enough for a reducer's table to stay near the cache.
_MERGED_BYTES_MAX = 3 << 20  # Of pieces. A task's fixed cost is then a tenth of its time, or less.
SLOTS_MAX = 256  # Pieces number tasks x slots, so past this slots grow and spill instead.


@dataclass(frozen=True, slots=True)
class Capacity:
    nodes: int
    workers: int

    def units(self, sources: Sequence[Source]) -> list[InputSplit]:
        units = []
        for kind, run in groupby(sources, type):
            if kind is BucketPart:
                units += self._bucket_units(cast(list[BucketPart], list(run)))
            else:
                units += self._block_units(cast(list[Block], list(run)))
        return units

    def _bucket_units(self, parts: list[BucketPart]) -> list[InputSplit]:
        """As many for each worker, of about equal size."""
        size = sum(part.size for part in parts)
        turns = -(-size // (self.workers * UNIT_BYTES_MAX))
        share = max(UNIT_BYTES_MIN, size / max(1, turns * self.workers))
        return [unit for part in parts for unit in _divide_part(part, round(part.size / share))]

    def _block_units(self, blocks: list[Block]) -> list[InputSplit]:
        """Large units first and smaller ones last, so that workers finish together."""
        remaining = sum(block.size for block in blocks)
        share = max(UNIT_BYTES_MIN, remaining // self.workers)
        groups: list[list[Block]] = []
        room = 0
        for block in blocks:
            if groups and (not block.records or (block.size <= room and _together(groups[-1][-1], block))):
                groups[-1].append(block)
            else:
                groups.append([block])
                room = min(UNIT_BYTES_MAX, max(UNIT_BYTES_MIN, remaining // self.workers))
            room -= block.size
            remaining -= block.size
        return [unit for group in groups for unit in _divide(group, share)]

    def slots(self, size: int) -> int:
        """A multiple of the nodes, so that each owns as many."""
        wanted = max(self.workers, min(SLOTS_MAX, size // SLOT_BYTES))
        return wanted if wanted < self.nodes else -(-wanted // self.nodes) * self.nodes


def tasks_for(size: int, slots: int, least: int, nodes: int) -> int:
    """For slots that turned out to hold `size` bytes. Each task gets as many, and they have one owner."""
    counts = range(nodes, slots, max(1, nodes))
    least = max(1, least, size // _MERGED_BYTES_MAX)
    return next((count for count in counts if count >= least and not slots % count), slots)


def _together(first: Block, second: Block) -> bool:
    return first.placement == second.placement or second.size < UNIT_BYTES_MIN


def _divide(blocks: list[Block], share: int) -> list[InputSplit]:
    records = sum(block.records for block in blocks)
    parts = min(records, max(1, sum(block.size for block in blocks) // share))
    cuts = [records * part // parts for part in range(parts)] + [records]
    return [InputSplit(blocks, start, stop) for start, stop in pairwise(cuts)]


def _divide_part(part: BucketPart, wanted: int) -> Iterator[InputSplit]:
    partitions = list(part.sizes)
    count = max(1, min(wanted, len(partitions)))
    for index in range(count):
        sizes = {partition: part.sizes[partition] for partition in partitions[index::count]}
        keys = part.keys and {partition: part.keys[partition] for partition in sizes}
        yield InputSplit([], 0, len(sizes) << POSITION_BITS, replace(part, sizes=sizes, keys=keys))
