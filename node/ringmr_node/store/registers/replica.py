"""The rules by which this node shows its copies of registers, and accepts a change to them."""

from collections.abc import Callable
from typing import Any

from xxhash import xxh3_64_intdigest

from ringmr.disk import RESERVE_BYTES
from ringmr.errors import BadInput, DiskFull
from ringmr.model.buckets import BATCH_BYTES
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.store.disk import Disk
from ringmr_node.store.registers.storage import NO_STAMP, Ballot, PartitionStorage, Register

Heads = list[tuple[str, Ballot, bytes | None]]


class ReadRegisters(Request[list[Register]], frozen=True):
    """The reply is for the first keys only, if the bodies are large."""

    epoch: int
    space: str
    keys: list[str]


class ReadBallots(Request[list[Ballot]], frozen=True):
    epoch: int
    space: str
    keys: list[str]


class Accept(Request[dict[str, Ballot]], frozen=True):
    """The reply is the keys that were refused, each with the ballot that it has."""

    seconds = 15.0
    epoch: int
    space: str
    registers: dict[str, Register]
    replaces: list[Ballot] | None  # If given, each register is accepted only in place of exactly this one.
    new_bytes: int  # Of data that must not use the disk's reserve.


class ListHeads(Request[tuple[Heads, str | None]], frozen=True):
    """The reply names the key at which to go on, if it is not the whole range."""

    epoch: int
    space: str
    start: str = ""
    stop: str | None = None
    limit: int = -1


class ListSegments(Request[tuple[int, list[str]] | None], frozen=True):
    """The reply is a digest and the segments, or None if the digest is the `known` one."""

    epoch: int
    known: int


class MeasureSpaces(Request[list[dict[int, tuple[int, int]]]], frozen=True):
    """For each space, the keys and bytes in each partition that the node holds."""

    epoch: int
    spaces: list[str]


class Replica:
    def __init__(self, ring: Ring, disk: Disk) -> None:
        self.storage = PartitionStorage(ring)
        self._ring = ring
        self._disk = disk
        self.serve(ReadRegisters, self.read)
        self.serve(ReadBallots, self._ballots)
        self.serve(Accept, self.accept)
        self.serve(ListHeads, self._heads)
        self.serve(ListSegments, self._segments)
        self.serve(MeasureSpaces, self._measure)

    def serve(self, kind: type[Request[Any]], handle: Callable[[Any], object]) -> None:
        """Handle a request only in its own epoch, and reply only with what is on disk."""

        async def in_epoch(request: Any) -> object:
            self._ring.layout.check_epoch(request.epoch)
            result = handle(request)
            await self._ring.database.sync()
            return result

        self._ring.network.serve(kind, in_epoch)

    def heads(self, space: str) -> Heads:
        return self._heads(ListHeads(0, space))[0]

    def _ballots(self, request: ReadBallots) -> list[Ballot]:
        stamps = self.storage.stamps(request.space, request.keys)
        return [stamps.get(key, NO_STAMP)[0] for key in request.keys]

    def read(self, request: ReadRegisters) -> list[Register]:
        return self.storage.registers(request.space, request.keys, BATCH_BYTES)

    def accept(self, request: Accept) -> dict[str, Ballot]:
        if request.new_bytes and self._disk.free() < RESERVE_BYTES + 2 * request.new_bytes:
            raise DiskFull(f"node {self._ring.me}: the disk is full")
        assert request.epoch == self._ring.layout.epoch, "a learner of a later epoch would miss this write"
        if request.replaces is not None and len(request.replaces) != len(request.registers):
            raise BadInput("each register of a proposal must name the ballot that it replaces")
        stamps, replaces = self.storage.stamps(request.space, list(request.registers)), request.replaces
        changes, refused = [], {}
        for at, (key, register) in enumerate(request.registers.items()):
            stamp = stamps.get(key, NO_STAMP)
            if register.ballot > stamp[0] and (replaces is None or replaces[at] == stamp[0]):
                changes.append((key, stamp, register))
            elif register.ballot != stamp[0]:
                refused[key] = stamp[0]
        self.storage.put(request.space, changes)
        return refused

    def _is_local(self) -> Callable[[str], bool]:
        """Whether this node is in a key's partition. It may still have rows of others."""
        local = {
            at for at, group in enumerate(self._ring.layout.replica_sets) if self._ring.me in group.nodes
        }
        partition_of = self._ring.view.partition_of
        return lambda key: partition_of(key) in local

    def _heads(self, request: ListHeads) -> tuple[Heads, str | None]:
        rows = self.storage.heads(request.space, request.start, request.stop, request.limit)
        is_local = self._is_local()
        rest = rows[-1][0] + "\0" if len(rows) == request.limit else None
        return [row for row in rows if is_local(row[0])], rest

    def _segments(self, request: ListSegments) -> tuple[int, list[str]] | None:
        is_local = self._is_local()
        text = " ".join(sorted({segments for key, segments in self.storage.referring() if is_local(key)}))
        digest = xxh3_64_intdigest(text.encode())
        return None if digest == request.known else (digest, text.split())

    def _measure(self, request: MeasureSpaces) -> list[dict[int, tuple[int, int]]]:
        groups, me = self._ring.layout.replica_sets, self._ring.me
        spaces = (self.storage.spaces.get(space, {}) for space in request.spaces)
        return [
            {at: (shard.keys, shard.size) for at, shard in shards.items() if me in groups[at].replicas}
            for shards in spaces
        ]
