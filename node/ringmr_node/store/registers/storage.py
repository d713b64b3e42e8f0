"""This node's registers on disk. A shard is the registers of one space in one partition.

A row's `seq` is its shard's number followed by a count of the shard's changes, and every write moves
the row to the end. So the table is each shard's change sequence, deletes included, and a shard is
read, or caught up with, in one range. Sequences are local: another node numbers the same rows differently.
A shard that is removed and made again has a new, higher number.

Tombstones last. Spaces of names (jobs, datasets) are listed whole, so they have an index of just the rows
that a listing shows, and a negative number says which they are. Buckets are large, and go by `bucket_rows`.

On disk, shards are the table `shelves` and registers the table `records`.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec import DecodeError, Struct
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from ringmr.errors import BadInput
from ringmr_node.cluster.database import Natural
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm
from ringmr_node.store.reader import IN_BOUNDS, IN_RANGE
from ringmr_node.store.registers.bucket_rows import BucketRows
from ringmr_node.store.registers.schema import (
    CHANGE_BITS,
    LISTED_NAME,
    Row,
    define_tables,
    replace_rows,
    rows_among,
)

Ballot = tuple[Natural, Natural, Natural]  # Epoch, counter, writer. No clock is involved.
NO_BALLOT: Ballot = (0, 0, 0)
Stamp = tuple[Ballot, int | None, int]  # With the body's size, unless the register is deleted, and the seq.
NO_STAMP: Stamp = (NO_BALLOT, None, 0)

KEYS_SPACE = "keys/"  # Followed by a bucket's segment. Any other space is one of names.

_COLUMNS = "key, epoch, counter, writer, version, writes, marks, head, segments, body"
_LARGE_BYTES = 4096  # Rows of such a size, with those that they replace, gain nothing by waiting for others.
_SUPERSEDED_SHARE = 0.5  # Of a shard's keys. Raising it saves writes, takes disk space and slows jobs.


class Entry(Struct, frozen=True, array_like=True, gc=False):
    head: bytes  # Small: what a listing shows. A name with an empty one is not listed.
    body: bytes = b""
    segments: list[str] = []  # The blocks of these are kept as long as the entry is.


class Register(Struct, frozen=True, array_like=True, gc=False):
    ballot: Ballot = NO_BALLOT
    version: Natural = 0  # The number of changes so far.
    writes: bytes = b""  # The latest changes' ids, by which a retry sees that it has taken effect.
    entry: Entry | None = None  # None is a lasting tombstone.
    marks: tuple[int, ...] = ()  # See `Once`.


EMPTY_REGISTER = Register()


class Shard(Struct, gc=False):
    number: int
    space: str
    partition: int
    space_number: int
    last: int  # The newest row's seq.
    digest: int = 0  # Of every key with its ballot. Two copies with equal digests are equal.
    keys: int = 0  # Not counting deleted ones.
    size: int = 0

    @property
    def first(self) -> int:
        """Every row's seq is above this."""
        return self.number << CHANGE_BITS

    @property
    def end(self) -> int:
        """And below this, for good."""
        return self.number + 1 << CHANGE_BITS


def holds_keys(space: str) -> bool:
    return space.startswith(KEYS_SPACE)


def _register(row: Sequence[Any]) -> Register:
    _, epoch, counter, writer, version, writes, marks, head, segments, body = row
    entry = None if head is None else Entry(head, body, segments.split())
    numbers = tuple(map(int, marks.split())) if marks else ()
    return Register((epoch, counter, writer), version, writes, entry, numbers)


class PartitionStorage:
    def __init__(self, ring: Ring) -> None:
        self.spaces: dict[str, dict[int, Shard]] = {}  # By partition.
        self.watchers: dict[str, Callable[[str, Entry | None], None]] = {}
        self.checks: dict[str, Callable[[Entry], object]] = {}  # By space. One that raises refuses an entry.
        self._ring = ring
        self._database = database = ring.database
        define_tables(database)
        self._buckets = BucketRows(database)
        self._unflushed: dict[int, Shard] = {}  # By number: those whose row in `shelves` is behind.
        self._to_sweep: dict[int, None] = {}
        self._alarm = Alarm()
        self._made = database.load("shelves", int) or 0
        for row in database.read("SELECT * FROM shelves"):
            shard = Shard(*row)
            self.spaces.setdefault(shard.space, {})[shard.partition] = shard
        self._recover()

    def _recover(self) -> None:
        """The rows may get other seqs than they had, since none is shown to anyone before a flush."""
        found: dict[int, dict[str, Register]] = {}
        for row in self._buckets.take_unflushed(f"space, {_COLUMNS}"):
            registers = found.setdefault(row[0], {})
            registers.pop(row[1], None)
            registers[row[1]] = _register(row[1:])
        for space in self.spaces:
            if registers := found.get(self._space_number(space), {}):
                stamps = self.stamps(space, list(registers))
                self.put(space, [(key, stamps.get(key, NO_STAMP), each) for key, each in registers.items()])

    async def run(self) -> None:
        """Merge and sweep in the background."""
        while True:
            while self.tidy():
                await asyncio.sleep(0)
                await self._database.sync()
            await self._alarm.wait()

    def tidy(self) -> bool:
        """Take one short step. False if there is nothing to do."""
        if not self._to_sweep:
            return self._buckets.index.tidy()
        self._buckets.sweep(self._to_sweep.popitem()[0])
        return True

    def flush(self, space: str) -> None:
        """Bring the space's rows to where a worker, or a read of a range, finds them."""
        if self._buckets.has_recent(self._space_number(space)):
            self._buckets.flush()
            self._save(self._unflushed.values())
            for number, shard in self._unflushed.items():
                if self._buckets.superseded[number] > shard.keys * _SUPERSEDED_SHARE:
                    self._to_sweep[number] = None
            self._unflushed = {}
            self._alarm.ring()

    def find(self, space: str, partition: int) -> Shard | None:
        return self.spaces.get(space, {}).get(partition)

    def within(self, partitions: Iterable[int]) -> list[Shard]:
        return [shards[at] for at in partitions for shards in self.spaces.values() if at in shards]

    def _space_number(self, space: str) -> int:
        return next(iter(self.spaces[space].values())).space_number if space in self.spaces else 0

    def _select(self, columns: str, space: str, keys: Sequence[str]) -> Iterator[Any]:
        number = self._space_number(space)
        if holds_keys(space):
            return self._buckets.select(columns, number, keys)
        query = f"SELECT {columns} FROM records WHERE space < 0 AND space = ? AND key IN ({{}})"
        return rows_among(self._database, query, number, keys)

    def stamps(self, space: str, keys: Sequence[str]) -> dict[str, Stamp]:
        rows = self._select("key, epoch, counter, writer, length(body), seq", space, keys)
        return {row[0]: (row[1:4], row[4], row[5]) for row in rows}

    def registers(self, space: str, keys: Sequence[str], budget: int) -> list[Register]:
        """Those of the first keys, as many as have bodies of about `budget` bytes in all."""
        found, left = dict[str, Register](), budget
        for row in self._select(_COLUMNS, space, keys):
            if left < 0:
                return self.registers(space, keys[: max(1, len(found) // 2)], budget)
            found[row[0]] = _register(row)
            left -= len(row[-1] or b"")
        return [found.get(key, EMPTY_REGISTER) for key in keys]

    def heads(
        self, space: str, start: str, stop: str | None, limit: int
    ) -> list[tuple[str, Ballot, bytes | None]]:
        """In key order: the listed names, or a bucket's keys with the deleted ones."""
        number, columns = self._space_number(space), "epoch, counter, writer, head"
        if holds_keys(space):
            self.flush(space)
            found = self._buckets.in_order(columns, number, start, stop, limit)
        else:
            query = (
                f"SELECT key, seq, {columns} FROM records INDEXED BY listed WHERE {LISTED_NAME}"
                f" AND space = ? AND {IN_BOUNDS} ORDER BY key LIMIT ?"
            )
            found = self._database.read(query, number, start, stop, limit)
        return [(row[0], row[2:5], row[5]) for row in found]

    def referring(self) -> list[tuple[str, str]]:
        """Keys, each with its segments."""
        return self._database.read(
            "SELECT key, segments FROM records INDEXED BY referring WHERE segments != ''"
        )

    def changes(self, shard: Shard, after: int) -> Iterator[tuple[int, str, Register]]:
        """What changed after that seq, oldest first. Finish with it before the next `await`."""
        self.flush(shard.space)
        query = f"SELECT seq, {_COLUMNS} FROM records WHERE {IN_RANGE} ORDER BY seq"
        for row in self._database.walk(query, *(max(after, shard.first), shard.end) * 2):
            yield row[0], row[1], _register(row[1:])

    def older(self, shard: Shard, epoch: int, limit: int) -> list[tuple[int, str, int]]:
        """The seq, key and epoch of the latest changes that were made before `epoch`, newest first."""
        self.flush(shard.space)
        query = (
            f"SELECT seq, key, epoch FROM records WHERE {IN_RANGE} AND epoch > 0 AND epoch < ?"
            " ORDER BY seq DESC LIMIT ?"
        )
        return self._database.read(query, *(shard.first, shard.end) * 2, epoch, limit)

    def _make(self, space: str, partition: int) -> Shard:
        self._made += 1
        space_number = self._space_number(space) or (self._made if holds_keys(space) else -self._made)
        shard = Shard(self._made, space, partition, space_number, self._made << CHANGE_BITS)
        self.spaces.setdefault(space, {})[partition] = shard
        return shard

    def put(self, space: str, changes: list[tuple[str, Stamp, Register]]) -> None:
        """Each change is a distinct key, the stamp that it has now, and its new register."""
        if not changes:
            return
        if check := self.checks.get(space):
            for key, _, register in changes:
                try:
                    if register.entry:
                        check(register.entry)
                except (DecodeError, ValueError, RecursionError) as error:
                    raise BadInput(f"the register of the {space} {key!r:.80} is malformed: {error}") from None
        size = sum([(stamp[1] or 0) + (len(new.entry.body) if new.entry else 0) for _, stamp, new in changes])
        if is_large := size > _LARGE_BYTES * len(changes):
            self.flush(space)
        rows, touched = self._rows_for(space, changes)
        number, replaced = self._space_number(space), [stamp[2] for _, stamp, _ in changes]
        if not holds_keys(space):
            replace_rows(self._database, rows)
            self._save(touched.values())
        elif is_large:
            self._buckets.write_through(number, rows, replaced)
            self._save(touched.values())
            self._alarm.ring()
        else:
            self._buckets.append(number, rows, replaced)
            self._unflushed |= touched
            if self._buckets.is_full:
                self.flush(space)
        if watcher := self.watchers.get(space):
            for key, _, register in changes:
                watcher(key, register.entry)

    def _rows_for(
        self, space: str, changes: list[tuple[str, Stamp, Register]]
    ) -> tuple[list[Row], dict[int, Shard]]:
        """With the shards, by number, which now count these changes."""
        rows, touched, partitions = list[Row](), {}, self._ring.view.partitions
        shards, made = self.spaces.get(space, {}), []
        for key, (old, old_size, _), register in changes:
            placement = xxh3_64_intdigest(key.encode())
            if (shard := shards.get(placement % partitions)) is None:
                shard = self._make(space, placement % partitions)
                shards = self.spaces[space]
                made.append(astuple(shard))
            touched[shard.number] = shard
            (epoch, count, writer), entry = register.ballot, register.entry
            # A writer is random and belongs to one ballot. The product is 0 for NO_BALLOT, as for no row.
            placement |= 1
            shard.digest = (shard.digest + placement * (writer - old[2])) & 0x7FFF_FFFF_FFFF_FFFF
            shard.last += 1
            if old_size is not None:
                shard.keys -= 1
                shard.size -= old_size
            # The driver binds a bytearray several times faster than bytes.
            head, segments, body = None, "", None
            if entry is not None:
                head, segments, body = bytearray(entry.head), " ".join(entry.segments), bytearray(entry.body)
                shard.keys += 1
                shard.size += len(body)
            marks = " ".join(map(str, register.marks)) if register.marks else ""
            version, writes = register.version, bytearray(register.writes)
            seq, at = shard.last, shard.space_number
            rows.append((seq, at, key, epoch, count, writer, version, writes, marks, head, segments, body))
        if made:
            self._database.save("shelves", self._made)
            self._database.write_many("INSERT INTO shelves VALUES (?, ?, ?, ?, ?, ?, ?, ?)", made)
        return rows, touched

    def _save(self, shards: Iterable[Shard]) -> None:
        self._database.write_many(
            "UPDATE shelves SET last = ?, digest = ?, keys = ?, size = ? WHERE number = ?",
            [(shard.last, shard.digest, shard.keys, shard.size, shard.number) for shard in shards],
        )

    def remove(self, shard: Shard) -> None:
        if self.find(shard.space, shard.partition) is shard:
            self.flush(shard.space)
            self._database.write("DELETE FROM records WHERE seq > ? AND seq <= ?", shard.first, shard.last)
            self._buckets.sweep(shard.number)
            self._buckets.index.note_removal(shard.space_number)
            self._alarm.ring()
            self._database.write("DELETE FROM shelves WHERE number = ?", shard.number)
            del self.spaces[shard.space][shard.partition]
            if not self.spaces[shard.space]:
                del self.spaces[shard.space]
