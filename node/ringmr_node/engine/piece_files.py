"""The pieces on this node.

What it has of one attempt's output is in one sparse file, each piece at its original offset. The database
has a row for each part that is here whole, so a job's pieces take no memory however many they are.
Nothing is synced: a piece that a power cut damages fails its checksum, and is made again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from ringmr.data.encoding.blocks import checksum
from ringmr_node.cluster.database import Database
from ringmr_node.engine.decisions.facts import AttemptId
from ringmr_node.store.disk import Disk, Writes
from ringmr_node.worker.extents import decode_pieces
from ringmr_node.worker.protocol import Piece

_BATCH_BYTES = 4 << 20
_FEW_PARTS = 16  # Of one slot. For more, reading all of the slot's rows is quicker than a query for each.

Ref = tuple[AttemptId, Piece]
PartKey = tuple[AttemptId, int]  # With the slot.


class Part(Struct, frozen=True, array_like=True, gc=False):
    """All the pieces that one attempt wrote for one slot, in order. It is held whole or not at all."""

    attempt: AttemptId
    slot: int
    listed: bytes  # The pieces as msgpack, which takes a seventh of the memory.

    def __post_init__(self) -> None:
        if not self.pieces:
            raise ValueError("a part has at least one piece")

    @property
    def pieces(self) -> list[Piece]:
        return decode_pieces(self.listed)

    @property
    def key(self) -> PartKey:
        return self.attempt, self.slot


class Held(Struct, array_like=True):
    attempt: AttemptId
    offset: int
    data: memoryview


def file_of(job: str, attempt: AttemptId) -> str:
    return f"pieces/{job}/{attempt:x}"


def parts_of(attempt: AttemptId, pieces: list[Piece]) -> list[Part]:
    by_slot: dict[int, list[Piece]] = defaultdict(list)
    for piece in pieces:
        by_slot[piece.slot].append(piece)
    return [Part(attempt, slot, msgspec.msgpack.encode(own)) for slot, own in by_slot.items()]


def batches(parts: Iterable[Part]) -> Iterator[list[Ref]]:
    batch: list[Ref] = []
    size = 0
    for part in parts:
        for piece in part.pieces:
            if batch and size + piece.size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
            batch.append((part.attempt, piece))
            size += piece.size
    if batch:
        yield batch


class Tally:
    """Tells which parts have become whole, as their pieces are read or received batch by batch."""

    def __init__(self, parts: list[Part]) -> None:
        self._parts = {part.key: part for part in parts}
        self._left = {part.key: len(part.pieces) for part in parts}

    def completed_by(self, batch: list[Ref], held: list[Held]) -> list[Part]:
        found, whole = {(each.attempt, each.offset) for each in held}, []
        for attempt, piece in batch:
            if (attempt, piece.offset) in found:
                key = attempt, piece.slot
                self._left[key] -= 1
                if not self._left[key]:
                    whole.append(self._parts[key])
        return whole


class PieceFiles:
    def __init__(self, disk: Disk, database: Database, boot: int) -> None:
        self._disk = disk
        self._database = database
        self._boot = boot  # A row of any other boot counts only once its pieces have been read.
        database.define(
            "CREATE TABLE IF NOT EXISTS parts (job TEXT, slot INTEGER, attempt INTEGER, boot INTEGER,"
            " pieces BLOB, PRIMARY KEY (job, slot, attempt)) WITHOUT ROWID"
        )

    def jobs(self) -> list[str]:
        return self._disk.names("pieces")

    def slots(self) -> list[tuple[str, int]]:
        """Each job and slot of which a part is here."""
        return self._database.read("SELECT DISTINCT job, slot FROM parts")

    def keys_in(self, job: str, slot: int) -> list[PartKey]:
        return self._database.read("SELECT attempt, slot FROM parts WHERE job = ? AND slot = ?", job, slot)

    def note(self, job: str, parts: list[Part]) -> None:
        """All their pieces have been written here."""
        rows = [(job, p.slot, p.attempt, self._boot, bytearray(p.listed)) for p in parts]
        if rows:
            self._database.write_many("REPLACE INTO parts VALUES (?, ?, ?, ?, ?)", rows, synced=False)

    def doubt(self, job: str, keys: Iterable[PartKey]) -> None:
        self._database.write_many(
            "UPDATE parts SET boot = NULL WHERE job = ? AND attempt = ? AND slot = ?",
            [(job, *key) for key in keys],
            synced=False,
        )

    def _rows(self, job: str, keys: Iterable[PartKey]) -> Iterator[tuple[Part, int | None]]:
        by_slot: dict[int, set[AttemptId]] = defaultdict(set)
        for attempt, slot in keys:
            by_slot[slot].add(attempt)
        query = "SELECT attempt, boot, pieces FROM parts WHERE job = ? AND slot = ?"
        for slot, attempts in by_slot.items():
            if len(attempts) > _FEW_PARTS:
                rows = self._database.read(query, job, slot)
            else:
                marks = ", ".join("?" * len(attempts))
                rows = self._database.read(f"{query} AND attempt IN ({marks})", job, slot, *attempts)
            for attempt, boot, pieces in rows:
                if attempt in attempts:
                    yield Part(attempt, slot, pieces), boot

    async def parts(self, job: str, keys: Iterable[PartKey]) -> list[Part]:
        """Those that are here."""
        sure, doubted = list[Part](), list[Part]()
        for part, boot in self._rows(job, keys):
            (sure if boot == self._boot else doubted).append(part)
        tally = Tally(doubted)
        for batch in batches(doubted):
            sound = tally.completed_by(batch, await self.read(job, batch))
            self._database.write_many(
                "UPDATE parts SET boot = ? WHERE job = ? AND attempt = ? AND slot = ?",
                [(self._boot, job, *part.key) for part in sound],
                synced=False,
            )
            sure += sound
        return sure

    async def read(self, job: str, refs: list[Ref]) -> list[Held]:
        """Those that are here and sound."""
        by_attempt: dict[AttemptId, list[Piece]] = defaultdict(list)
        for attempt, piece in refs:
            by_attempt[attempt].append(piece)
        files = {
            file_of(job, attempt): [(piece.offset, piece.size) for piece in pieces]
            for attempt, pieces in by_attempt.items()
        }
        found = []
        for (attempt, pieces), contents in zip(
            by_attempt.items(), await self._disk.read_each(files), strict=True
        ):
            for piece, data in zip(pieces, contents, strict=True):
                if checksum(data) == piece.checksum:
                    found.append(Held(attempt, piece.offset, memoryview(data)))
                else:
                    self.doubt(job, [(attempt, piece.slot)])
        return found

    async def write(self, job: str, pieces: list[Held]) -> None:
        files: dict[str, Writes] = defaultdict(list)
        for piece in pieces:
            files[file_of(job, piece.attempt)].append((piece.offset, piece.data))
        await self._disk.write_each(files)

    def folder(self, job: str) -> str:
        """Where a worker finds the files."""
        return self._disk.locate(f"pieces/{job}")

    def forget(self, job: str) -> None:
        self._database.write_many("DELETE FROM parts WHERE job = ?", [(job,)], synced=False)

    async def remove(self, job: str) -> None:
        await self._disk.remove(f"pieces/{job}")
