"""This node's registers on disk. A shard is the registers of one space in one partition.

A row's `seq` is its shard's number followed by a count of the shard's changes, and every write moves
the row to the end. So the table is each shard's change sequence, deletes included, and a shard is
read, or caught up with, in one range. Sequences are local: another node numbers the same rows differently.
A shard that is removed and made again has a new, higher number.

Tombstones last. Spaces of names (jobs, datasets) are listed whole, so they have an index of just the rows
that a listing shows, and a negative number says which they are. Buckets do without, to write faster.

On disk, shards are the table `shelves` and registers the table `records`. `store.reader` reads them too.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec import DecodeError, Struct
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from ringmr.errors import BadInput
from ringmr_node.cluster.database import Natural
from ringmr_node.cluster.ring import Ring
from ringmr_node.store.reader import IN_BOUNDS

Ballot = tuple[Natural, Natural, Natural]  # Epoch, counter, writer. No clock is involved.
NO_BALLOT: Ballot = (0, 0, 0)
Stamp = tuple[Ballot, int | None]  # With the body's size, unless the register is deleted.
NO_STAMP: Stamp = (NO_BALLOT, None)

KEYS_SPACE = "keys/"  # Followed by a bucket's segment. Any other space is one of names.

_CHANGE_BITS = 36
_KEYS_AT_ONCE = 512
_CACHE_KIB = 16 << 10
_COLUMNS = "key, epoch, counter, writer, version, writes, marks, head, segments, body"
_LISTED_NAME = "space < 0 AND length(head) > 0"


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
        return self.number << _CHANGE_BITS

    @property
    def end(self) -> int:
        """And below this, for good."""
        return self.number + 1 << _CHANGE_BITS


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
        database.define(f"PRAGMA cache_size = -{_CACHE_KIB}")
        database.define(
            "CREATE TABLE IF NOT EXISTS shelves (number INTEGER PRIMARY KEY, space TEXT, partition INT,"
            " space_number INT, last INT, digest INT, keys INT, size INT)"
        )
        database.define(
            "CREATE TABLE IF NOT EXISTS records (seq INTEGER PRIMARY KEY, space INT, key TEXT, epoch INT,"
            " counter INT, writer INT, version INT, writes BLOB, marks TEXT, head BLOB, segments TEXT,"
            " body BLOB)"
        )
        database.define("CREATE UNIQUE INDEX IF NOT EXISTS by_key ON records (space, key)")
        database.define("CREATE INDEX IF NOT EXISTS referring ON records (segments) WHERE segments != ''")
        database.define(f"CREATE INDEX IF NOT EXISTS listed ON records (space, key) WHERE {_LISTED_NAME}")
        self._made = database.load("shelves", int) or 0
        for row in database.read("SELECT * FROM shelves"):
            shard = Shard(*row)
            self.spaces.setdefault(shard.space, {})[shard.partition] = shard

    def find(self, space: str, partition: int) -> Shard | None:
        return self.spaces.get(space, {}).get(partition)

    def within(self, partitions: Iterable[int]) -> list[Shard]:
        return [shards[at] for at in partitions for shards in self.spaces.values() if at in shards]

    def _space_number(self, space: str) -> int:
        return next(iter(self.spaces[space].values())).space_number if space in self.spaces else 0

    def _select(self, columns: str, space: str, keys: Sequence[str]) -> Iterator[Any]:
        number = self._space_number(space)
        for at in range(0, len(keys), _KEYS_AT_ONCE):
            some = keys[at : at + _KEYS_AT_ONCE]
            width = 1 << (len(some) - 1).bit_length()  # Few widths, so that the statements stay prepared.
            query = f"SELECT {columns} FROM records WHERE space = ? AND key IN ({'?,' * (width - 1)}?)"
            yield from self._database.walk(query, number, *some, *some[: width - len(some)])

    def stamps(self, space: str, keys: Sequence[str]) -> dict[str, Stamp]:
        rows = self._select("key, epoch, counter, writer, length(body)", space, keys)
        return {row[0]: (row[1:4], row[4]) for row in rows}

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
        rows = "records WHERE" if holds_keys(space) else f"records INDEXED BY listed WHERE {_LISTED_NAME} AND"
        query = (
            f"SELECT key, epoch, counter, writer, head FROM {rows} space = ? AND {IN_BOUNDS}"
            " ORDER BY key LIMIT ?"
        )
        found = self._database.read(query, self._space_number(space), start, stop, limit)
        return [(row[0], row[1:4], row[4]) for row in found]

    def referring(self) -> list[tuple[str, str]]:
        """Keys, each with its segments."""
        return self._database.read(
            "SELECT key, segments FROM records INDEXED BY referring WHERE segments != ''"
        )

    def changes(self, shard: Shard, after: int) -> Iterator[tuple[int, str, Register]]:
        """What changed after that seq, oldest first. Finish with it before the next `await`."""
        query = f"SELECT seq, {_COLUMNS} FROM records WHERE seq > ? AND seq <= ? ORDER BY seq"
        for row in self._database.walk(query, max(after, shard.first), shard.last):
            yield row[0], row[1], _register(row[1:])

    def older(self, shard: Shard, epoch: int, limit: int) -> list[tuple[int, str, int]]:
        """The seq, key and epoch of the latest changes that were made before `epoch`, newest first."""
        query = (
            "SELECT seq, key, epoch FROM records WHERE seq > ? AND seq <= ? AND epoch > 0 AND epoch < ?"
            " ORDER BY seq DESC LIMIT ?"
        )
        return self._database.read(query, shard.first, shard.last, epoch, limit)

    def _make(self, space: str, partition: int) -> Shard:
        self._made += 1
        self._database.save("shelves", self._made)
        space_number = self._space_number(space) or (self._made if holds_keys(space) else -self._made)
        shard = Shard(self._made, space, partition, space_number, self._made << _CHANGE_BITS)
        self._database.write("INSERT INTO shelves VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *astuple(shard))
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
        rows, touched, partitions = [], {}, self._ring.view.partitions
        shards = self.spaces.get(space, {})
        for key, (old, old_size), register in changes:
            placement = xxh3_64_intdigest(key.encode())
            if (shard := shards.get(placement % partitions)) is None:
                shard = self._make(space, placement % partitions)
                shards = self.spaces[space]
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
        self._database.write_many("REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        self._database.write_many(
            "UPDATE shelves SET last = ?, digest = ?, keys = ?, size = ? WHERE number = ?",
            [(shard.last, shard.digest, shard.keys, shard.size, shard.number) for shard in touched.values()],
        )
        if watcher := self.watchers.get(space):
            for key, _, register in changes:
                watcher(key, register.entry)

    def remove(self, shard: Shard) -> None:
        if self.find(shard.space, shard.partition) is shard:
            self._database.write("DELETE FROM records WHERE seq > ? AND seq <= ?", shard.first, shard.last)
            self._database.write("DELETE FROM shelves WHERE number = ?", shard.number)
            del self.spaces[shard.space][shard.partition]
            if not self.spaces[shard.space]:
                del self.spaces[shard.space]
