"""The registers that keep finished tasks' output, and giving them up.

Deleting a register is all there is to eviction: garbage collection then finds the pieces and blocks that
nothing refers to. A job that has already adopted them refers to them itself.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import msgspec
from msgspec import Struct

from ringmr.model.manifest import COPIES
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import all_of, quietly
from ringmr_node.engine.reuse.records import UNUSED_SECONDS_MAX
from ringmr_node.store.registers.storage import Entry, Register
from ringmr_node.store.registers.updates import Change, Update
from ringmr_node.store.store import Store

log = logging.getLogger(__name__)

T = TypeVar("T")

SPACE = "cache"
ENTRIES_MAX = 20_000  # For the whole ring. Past a node's share of them, those unused for longest go.
_TRIM_SECONDS = 60.0


class CacheHead(Struct, frozen=True, array_like=True):
    used: float
    size: int  # Of one copy of the output that it keeps.
    segments: list[str]


head_of = msgspec.msgpack.Decoder(CacheHead).decode


def entry_of(body: object, head: CacheHead) -> Entry:
    return Entry(msgspec.msgpack.encode(head), msgspec.msgpack.encode(body), head.segments)


def body_of(entry: Entry | None, kind: type[T]) -> T | None:
    """What another release wrote is as good as evicted."""
    try:
        return msgspec.msgpack.decode(entry.body, type=kind) if entry else None
    except msgspec.DecodeError:
        return None


def leftover_key(job: str) -> str:
    return f"job/{job}"


def surplus(heads: dict[str, CacheHead], entries_max: float, bytes_max: int, now: float) -> list[str]:
    size, found = 0, []
    for count, (key, head) in enumerate(sorted(heads.items(), key=lambda each: -each[1].used), 1):
        size += head.size
        if count > entries_max or size > bytes_max or now - head.used > UNUSED_SECONDS_MAX:
            found.append(key)
    return found


class Cache:
    def __init__(self, ring: Ring, store: Store) -> None:
        self._ring = ring
        self._store = store
        self._registers = store.registers

    async def read(self, keys: Iterable[str], kind: type[T]) -> dict[str, T]:
        unique = list(dict.fromkeys(keys))
        entries = await all_of(map(partial(self._registers.read, SPACE), unique))
        bodies = ((key, body_of(entry, kind)) for key, entry in zip(unique, entries, strict=True))
        return {key: body for key, body in bodies if body is not None}

    async def has(self, key: str) -> bool:
        return await self._registers.read(SPACE, key) is not None

    async def change(self, changes: list[tuple[str, Change]]) -> None:
        updates = [Update(key, self._registers.new_id(), change=change) for key, change in changes]
        await self._registers.settle(SPACE, updates)
        for update in updates:
            update.result()

    async def delete(self, keys: Iterable[str]) -> None:
        def nothing(register: Register) -> None:
            return None

        if changes := [(key, nothing) for key in keys]:
            await self.change(list(changes))
            self._store.leases.release()

    async def clear(self) -> None:
        await self.delete(await self._registers.heads(SPACE))

    async def evict(self, is_freed: Callable[[str], bool]) -> bool:
        """For a full disk: every entry that keeps a segment which it could free. False if there is none."""
        heads = await self._registers.heads(SPACE)
        if keys := [key for key, head in heads.items() if any(map(is_freed, head_of(head).segments))]:
            await self.delete(keys)
            log.warning("%d entries of the cache are evicted, since this node's disk is full", len(keys))
        return bool(keys)

    def own_heads(self) -> dict[str, CacheHead]:
        """Those of which this node is the first replica, so that each counts on one node."""
        groups, partition_of = self._ring.layout.replica_sets, self._ring.view.partition_of
        return {
            key: head_of(head)
            for key, _, head in self._store.replica.heads(SPACE)
            if head and groups and groups[partition_of(key)].replicas[0] == self._ring.me
        }

    async def run(self) -> None:
        """The cache takes about as much of a disk as it leaves free, at most."""
        while True:
            await asyncio.sleep(_TRIM_SECONDS)
            if heads := self.own_heads():
                members = len(self._ring.layout.members)
                bytes_max = self._store.disk.free() // min(COPIES, members)
                await quietly(
                    self.delete(surplus(heads, ENTRIES_MAX / members, bytes_max, self._ring.wall()))
                )
