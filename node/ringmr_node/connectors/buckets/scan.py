"""A task's range of a bucket, read from the node's own database while the node goes on writing it.

Any runtime can take `rows(task)` for the stored bytes; `batches(task)` decodes them for Python. The range
is read in steps of positions, and no key is in two steps. Items are handed over only between transactions:
the node cannot reuse its log while a reader is in it, and a job's code may take any time.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from tempfile import TemporaryDirectory
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from ringmr.data.encoding.items import json_values, values_of
from ringmr.data.formats.block_reader import Batch
from ringmr.model.buckets import Item
from ringmr.model.sources import POSITION_BITS
from ringmr_node.connectors.buckets.spec import BucketScan
from ringmr_node.store.reader import COPY, SEPARATOR, Reader, ShardMoved, ShardRange
from ringmr_node.worker.protocol import Damaged, Extent

if TYPE_CHECKING:
    from ringmr_node.worker.task import Task

_SPAN = 1 << POSITION_BITS
_STEP_SECONDS = 0.1  # A task can be split only between steps, so they shrink when they take longer.
_ROWS_BYTES = 256 << 10  # Handed over at a time.
_ROWS_KEYS = 500
_JOINED_BYTES = 32 << 10  # Decoded at a time, so that the objects are still in the cache for the mapper.
_WHOLE_BYTES_MAX = 8 << 20  # Read in one transaction. A larger partition is read by its keys.
_NARROW_KEYS_MAX = 20_000  # A range with no more keys than this is looked up in the index.


class StoredItems(NamedTuple):
    """Live keys with their values as they are stored. An empty head means plain JSON."""

    position: int  # Only a sign of progress.
    keys: list[str]
    heads: list[bytes]
    bodies: list[bytes]


class _Joined(NamedTuple):
    """Plain JSON values in one string, which decodes without an object for each body."""

    keys: list[str]
    text: bytes

    def apart(self) -> "_Apart":
        return _Apart(self.keys, [b""] * len(self.keys), self.text.split(SEPARATOR))

    def values(self) -> list[Any]:
        return json_values(self.text.replace(SEPARATOR, b",")) or self.apart().values()


class _Apart(NamedTuple):
    keys: list[str]
    heads: list[bytes]
    bodies: list[bytes]

    def apart(self) -> "_Apart":
        return self

    def values(self) -> list[Any]:
        return values_of(*self)


_Found = _Joined | _Apart


def batches(task: "Task") -> Iterator[Batch]:
    for position, found in _scan(task):
        yield Batch(position, found.keys, found.values())
        task.cursor.rest()


def rows(task: "Task") -> Iterator[StoredItems]:
    """Walk each with `task.cursor.walk(Batch(rows.position, rows.keys, ...))`, so that the task can split."""
    return (StoredItems(position, *found.apart()) for position, found in _scan(task))


def _scan(task: "Task") -> Iterator[tuple[int, _Found]]:
    assert isinstance(task.spec.scan, BucketScan)
    scan, cursor = task.spec.scan, task.cursor
    at, step, partitions = cursor.start, _SPAN >> 12, list(scan.part.sizes)
    with closing(Reader.of_node(scan.database)) as node:
        listed = scan.part.keys if scan.part.keys is not None else _narrow_range(node, scan)
        while at < cursor.stop:
            index, base = at // _SPAN, at - at % _SPAN
            partition = partitions[index]
            with ExitStack() as stack:
                keys = None if listed is None else listed.get(partition, [])
                if (pages := scan.copies.get(partition)) is None:
                    shard = _Shard(node, scan.shards.get(partition), scan, keys)
                else:  # A narrow range lists only the keys that are on this node.
                    copy = _loaded(pages, task.scratch.folder, stack)
                    shard = _Shard(copy, COPY, scan, None if scan.part.keys is None else keys)
                while at < (end := cursor.claim(min(at + step, base + _SPAN))):
                    began, position = monotonic(), at
                    for found in shard.read(at - base, end - base):
                        yield position, found
                        position += len(found.keys)
                    took, at = monotonic() - began, end
                    if took > 2 * _STEP_SECONDS or took < _STEP_SECONDS / 4:
                        step = max(1, min(_SPAN, step * 8, int(step * _STEP_SECONDS / (took + 1e-6))))


def _narrow_range(reader: Reader, scan: BucketScan) -> dict[int, list[str]] | None:
    """The keys of the selection's range by partition, if they are few."""
    bounds = scan.part.selection.bounds
    if not scan.shards or bounds == ("", None):
        return None
    found = reader.keys_of_space(next(iter(scan.shards.values())).space, bounds, _NARROW_KEYS_MAX + 1)
    keys = defaultdict(list)
    for key in found:
        keys[xxh3_64_intdigest(key.encode()) % scan.partitions].append(key)
    return keys if len(found) <= _NARROW_KEYS_MAX else None


def _loaded(pages: list[Extent], folder: str, stack: ExitStack) -> Reader:
    path = f"{stack.enter_context(TemporaryDirectory(dir=folder))}/copy.sqlite"
    items = (item for page in pages for item in msgspec.msgpack.decode(page.read(), type=list[Item]))
    return stack.enter_context(closing(Reader.of_copy(path, items)))


class _Shard:
    """One partition of the bucket."""

    def __init__(
        self, reader: Reader, place: ShardRange | None, scan: BucketScan, keys: list[str] | None
    ) -> None:
        self._reader = reader
        self._place = place
        self._scan = scan
        self._listed = keys
        self._positioned: list[tuple[int, str]] | None = None
        self._bodies: dict[str, bytes] = {}  # Of a small partition that is read in several steps.

    def read(self, start: int, stop: int) -> Iterator[_Found]:
        try:
            if self._place is COPY:
                yield from self._read(COPY, start, stop, 0)
            elif self._place:
                yield from self._read_live(self._place, start, stop)
        except ShardMoved:
            raise Damaged(Extent(self._scan.database, 0, 0, 0, 0)) from None

    def _read_live(self, place: ShardRange, start: int, stop: int) -> Iterator[_Found]:
        with self._reader.transaction(place) as (count, size):
            if size + 32 * count <= _WHOLE_BYTES_MAX:
                found, keys = list(self._read(place, start, stop, count)), []
            else:
                found, keys = [], self._keys(place, start, stop)
        yield from found
        for at in range(0, len(keys), _ROWS_KEYS):
            yield from self._fetched(place, keys[at : at + _ROWS_KEYS])

    def _fetched(self, place: ShardRange, keys: list[str]) -> Iterator[_Found]:
        """In as many transactions as the size of their values asks for."""
        while keys:
            with self._reader.transaction(place), closing(_batched(self._reader.items(place, keys))) as parts:
                found, size = [], 0
                while size <= _WHOLE_BYTES_MAX and (part := next(parts, None)):
                    found.append(part)
                    size += sum(map(len, part.bodies))
            yield from found
            if size <= _WHOLE_BYTES_MAX:
                return
            taken = {key for part in found for key in part.keys}
            keys = [key for key in keys if key not in taken]

    def _read(self, place: ShardRange, start: int, stop: int, count: int) -> Iterator[_Found]:
        """With the `count` of its keys, the partition is small enough to be held whole."""
        selection, is_whole = self._scan.part.selection, stop - start == _SPAN
        is_listed = self._listed is not None or selection.pattern is not None
        if count and not is_listed and selection.bounds == ("", None) and self._positioned is None:
            keys, joined = self._reader.joined_json(place)
            if len(keys) == count and is_whole:
                yield from _in_parts(keys, joined)
                return
            if len(keys) == count:  # Once for all steps, which is cheaper than looking up each step's keys.
                self._bodies, self._listed = dict(zip(keys, joined.split(SEPARATOR), strict=True)), keys
        if is_whole and not is_listed:
            yield from _batched(self._reader.items_between(place, selection.bounds))
            return
        keys = self._keys(place, start, stop)
        for at in range(0, len(keys), _ROWS_KEYS):
            some = keys[at : at + _ROWS_KEYS]
            if self._bodies:
                yield _Apart(some, [b""] * len(some), [self._bodies[key] for key in some])
            else:
                yield from _batched(self._reader.items(place, some))

    def _keys(self, place: ShardRange, start: int, stop: int) -> list[str]:
        if self._positioned is None:
            selection = self._scan.part.selection
            keys = self._reader.keys(place, selection.bounds) if self._listed is None else self._listed
            self._positioned = sorted(
                (xxh3_64_intdigest(key.encode()) >> 64 - POSITION_BITS, key) for key in selection.among(keys)
            )
        low, high = (bisect_left(self._positioned, (end,)) for end in (start, stop))
        return [key for _, key in self._positioned[low:high]]


def _batched(items: AbstractContextManager[Iterable[Any]]) -> Generator[_Apart, None, None]:
    found, size = _Apart([], [], []), 0
    with items as rows:
        for key, head, body in rows:
            found.keys.append(key)
            found.heads.append(head)
            found.bodies.append(body)
            if (size := size + len(key) + len(body)) > _ROWS_BYTES:
                yield found
                found, size = _Apart([], [], []), 0
    if found.keys:
        yield found


def _in_parts(keys: list[str], joined: bytes) -> Iterator[_Joined]:
    first = start = 0
    while start < len(joined):
        end = joined.find(SEPARATOR, start + _JOINED_BYTES)
        text = joined[start:] if end < 0 else joined[start:end]
        count = text.count(SEPARATOR) + 1
        yield _Joined(keys[first : first + count], text)
        first, start = first + count, start + len(text) + 1
