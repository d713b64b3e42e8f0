"""Learners copy their partitions from a replica, and nodes drop the partitions that have moved on.

A learner is done with a shard when its copy equals one that the replica had in the learner's epoch or later.
A node that returns differs only at the ends of the two change sequences, so it copies the replica's end,
checks its own, and compares digests. If they still differ it looks further back, and at last copies all.
"""

import asyncio
from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import BadInput, Conflict
from ringmr.model.buckets import BATCH_BYTES
from ringmr.model.manifest import COPIES
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm, outcomes
from ringmr_node.store.registers.storage import EMPTY_REGISTER, NO_STAMP, PartitionStorage, Register

_PAGE_ROWS = 4000
_WANTS_MAX = 64  # Shards named in one request.
_MARGINS = (2, 32, 512, 2048)  # How many rows from before its absence a learner doubts, look by look.
_BUSY_LOOKS_MAX = 8  # A look that new writes may have spoilt is repeated so often.


class Page(Struct, array_like=True):
    registers: dict[str, Register]
    keys_served: int
    last: int  # The seq to go on after.
    digest: int | None  # The shard's, if this page reaches its end.


class Want(Struct, array_like=True):
    """A shard's changes after a seq. With none: from `margin` rows before the first one after `epoch`."""

    partition: int
    space: str
    after: int | None = 0
    epoch: int = 0
    margin: int = 0
    keys: list[str] = []  # These too, whenever they changed.

    def after_page(self, page: Page) -> "Want":
        return replace(self, after=page.last, keys=self.keys[page.keys_served :])


class ListShards(Request[list[tuple[int, str, int]]], frozen=True):
    """Each shard's partition, space and digest."""

    lane = "bulk"
    epoch: int
    partitions: list[int]


class CopyRegisters(Request[list[Page]], frozen=True):
    """A page for the first want, and for as many of the others as fit."""

    lane = "bulk"
    seconds = 30.0
    epoch: int
    wants: list[Want]


class _Copy(Struct):
    """A learner's progress with one shard."""

    want: Want
    since: int
    looks: int = 0
    busy_looks: int = 0
    stale_until: int | None = None  # While copying all: the seq at which the rows not yet replaced end.


class Handoff:
    def __init__(self, ring: Ring, storage: PartitionStorage) -> None:
        self.received_bytes = 0
        self._ring = ring
        self._storage = storage
        self._copied: dict[int, int] = {}
        self._alarm = Alarm()
        ring.agreement.listeners.append(self._alarm.ring)
        ring.gossip.listeners.append(self._alarm.ring)
        ring.network.serve(ListShards, self._on_list)
        ring.network.serve(CopyRegisters, self._on_copy)

    def holds(self, epoch: int, partitions: list[int]) -> bool:
        """Whether this node has every write to these partitions that was acknowledged up to `epoch`."""
        layout = self._ring.layout
        if not all(0 <= at < len(layout.replica_sets) for at in partitions):
            raise BadInput("this ring has no such partition")
        return layout.epoch >= epoch and all(
            self._ring.me in layout.replica_sets[at].replicas for at in partitions
        )

    def _check_held(self, epoch: int, partitions: list[int]) -> None:
        # Once a replica has the learner's epoch, it accepts no write that the learner would miss.
        if not self.holds(epoch, partitions):
            raise Conflict("the layout has changed")

    async def _on_list(self, request: ListShards) -> list[tuple[int, str, int]]:
        self._check_held(request.epoch, request.partitions)
        shards = self._storage.within(request.partitions)
        found = [(shard.partition, shard.space, shard.digest) for shard in shards]
        await self._ring.database.sync()
        return found

    async def _on_copy(self, request: CopyRegisters) -> list[Page]:
        self._check_held(request.epoch, [want.partition for want in request.wants])
        pages: list[Page] = []
        budget = BATCH_BYTES
        for want in request.wants:
            if budget > 0:
                pages.append(self._page(want, budget))
                budget -= sum(map(_weight, pages[-1].registers.values()))
        await self._ring.database.sync()
        return pages

    def _page(self, want: Want, budget: int) -> Page:
        if (shard := self._storage.find(want.space, want.partition)) is None:
            return Page(dict.fromkeys(want.keys, EMPTY_REGISTER), len(want.keys), 0, 0)
        after = want.after
        if after is None:
            older = self._storage.older(shard, want.epoch + 1, want.margin + 1)
            after = older[-1][0] if len(older) > want.margin else 0
        registers = dict(zip(want.keys, self._storage.registers(want.space, want.keys, budget), strict=False))
        page = Page(registers, len(registers), after, None)
        if page.keys_served == len(want.keys):
            for seq, key, register in self._storage.changes(shard, after):
                if budget <= 0:
                    return page
                registers[key], page.last = register, seq
                budget -= _weight(register)
            page.digest = shard.digest
        return page

    async def run(self) -> None:
        while True:
            await self._drop_what_moved()
            sources = self._sources()
            await outcomes(self._learn(node, partitions) for node, partitions in sources.items())
            await self._alarm.wait(0.1 if sources else None)

    def _sources(self) -> dict[NodeId, dict[int, int]]:
        view = self._ring.view
        sources: dict[NodeId, dict[int, int]] = defaultdict(dict)
        for partition, group in enumerate(self._ring.layout.replica_sets):
            since = group.learners.get(view.me)
            if since is not None and self._copied.get(partition) != since:
                live = [node for node in group.replicas if view.is_up(node)]
                # While one replica restarts, its stand-in takes new writes and leaves the rest uncopied.
                lasting = view.lasting_replica_sets[partition]
                standing_in = view.me not in lasting and sum(map(view.is_staying, lasting)) >= COPIES - 1
                if live and not standing_in:
                    sources[self._ring.random.choice(live)][partition] = since
        return sources

    async def _learn(self, source: NodeId, partitions: dict[int, int]) -> None:
        epoch, call = max(partitions.values()), self._ring.agreement.call
        digests = {(each.partition, each.space): 0 for each in self._storage.within(partitions)}
        for at, space, digest in await call(source, ListShards(epoch, [*partitions])):
            digests[at, space] = digest
        left = [
            self._look(_Copy(Want(at, space), partitions[at]))
            for (at, space), digest in sorted(digests.items())
            if digest != self._state(Want(at, space))[1]
        ]
        while left:
            copies = left[:_WANTS_MAX]
            before = [self._state(copy.want)[0] for copy in copies]
            pages = await call(source, CopyRegisters(epoch, [copy.want for copy in copies]))
            if any(self._learning_since(copy.want.partition) != copy.since for copy in copies):
                return
            steps = zip(copies, pages, before, strict=False)
            left[: len(pages)] = [copy for copy, page, last in steps if not self._advance(copy, page, last)]
            await self._ring.database.sync()
        await self._ring.database.sync()
        self._copied |= partitions
        self._ring.agreement.promote_me(partitions)

    def _learning_since(self, partition: int) -> int | None:
        return self._ring.layout.replica_sets[partition].learners.get(self._ring.me)

    def _state(self, want: Want) -> tuple[int, int]:
        """The last seq and the digest of this node's copy."""
        shard = self._storage.find(want.space, want.partition)
        return (shard.last, shard.digest) if shard else (0, 0)

    def _look(self, copy: _Copy) -> _Copy:
        """Set what to ask for next."""
        assert copy.stale_until is None, "copying all is the last look"
        partition, space = copy.want.partition, copy.want.space
        shard = self._storage.find(space, partition)
        if shard and copy.looks < len(_MARGINS):
            margin = _MARGINS[copy.looks]
            if older := self._storage.older(shard, copy.since, margin):
                epoch = copy.want.epoch or max(epoch for _, _, epoch in older)
                copy.want = Want(partition, space, None, epoch, margin, [key for _, key, _ in older])
                return copy
        copy.want, copy.stale_until = Want(partition, space), shard.last if shard else 0
        return copy

    def _advance(self, copy: _Copy, page: Page, last_before: int) -> bool:
        """Store a page. True if that completes the shard."""
        want = copy.want
        assert self._learning_since(want.partition) == copy.since, "only a learner's rows may be replaced"
        was_busy = self._state(want)[0] != last_before
        self._store(copy, page.registers)
        copy.want = want.after_page(page)
        if page.digest is None or page.digest == self._state(want)[1]:
            return page.digest is not None
        if copy.stale_until is not None:
            if shard := self._storage.find(want.space, want.partition):
                older = self._storage.older(shard, copy.since, -1)
                self._store(copy, {key: EMPTY_REGISTER for seq, key, _ in older if seq <= copy.stale_until})
            return True
        if was_busy and copy.busy_looks < _BUSY_LOOKS_MAX:
            copy.busy_looks += 1
        else:
            copy.looks += 1
            self._look(copy)
        return False

    def _store(self, copy: _Copy, registers: dict[str, Register]) -> None:
        # What is left from an earlier time in the partition may be a write that the ring has since
        # passed over. It must not come back, so the replica's word replaces it.
        stamps, changes = self._storage.stamps(copy.want.space, list(registers)), []
        for key, register in registers.items():
            mine = (stamp := stamps.get(key, NO_STAMP))[0]
            # While copying all, an equal row is written again, which moves it past `stale_until`.
            differs = register.ballot != mine or bool(copy.stale_until)
            if register.ballot > mine or (mine[0] < copy.since and differs):
                changes.append((key, stamp, register))
            self.received_bytes += len(key) + len(register.writes) + _body_size(register)
        self._storage.put(copy.want.space, changes)

    def _has_moved(self, partition: int) -> bool:
        group, view = self._ring.layout.replica_sets[partition], self._ring.view
        is_replaced = view.me not in group.nodes and len(group.replicas) >= COPIES
        return is_replaced and view.me not in view.lasting_replica_sets[partition]

    async def _drop_what_moved(self) -> None:
        stored = sorted(set().union(*self._storage.spaces.values()))
        for shard in self._storage.within(filter(self._has_moved, stored)):
            if self._has_moved(shard.partition):
                assert not self.holds(0, [shard.partition]), "a replica never drops its partition"
                self._storage.remove(shard)
                await asyncio.sleep(0)


def _body_size(register: Register) -> int:
    return len(register.entry.body) if register.entry else 0


def _weight(register: Register) -> int:
    """Its share of a page, in bytes."""
    return BATCH_BYTES // _PAGE_ROWS + _body_size(register)
