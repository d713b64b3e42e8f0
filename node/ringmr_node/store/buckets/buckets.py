"""Buckets: named sets of keys, each key a linearizable register."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypeVar

import msgspec
from xxhash import xxh3_64_digest

from ringmr.data.encoding.items import check_item
from ringmr.errors import Changed, DiskFull, RingError, Unavailable
from ringmr.model.buckets import BATCH_BYTES, BATCH_KEYS, BucketInfo, Item, Page, Selection, check_key
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import quietly
from ringmr_node.store.applied import Archive
from ringmr_node.store.buckets.catalog import Catalog, no_such_bucket
from ringmr_node.store.leases import Leases
from ringmr_node.store.reclaimer import Reclaimer
from ringmr_node.store.registers.registers import Registers
from ringmr_node.store.registers.replica import Replica
from ringmr_node.store.registers.storage import KEYS_SPACE, Entry, Register, holds_keys
from ringmr_node.store.registers.updates import ID_BYTES, Change, Update

T = TypeVar("T")

_ROWS_MIN = 256  # Looked at for a page, however short: they may all be deleted keys.
_CHANGES_MAX = 1024  # In one round. Each reads its key's old value first.


def etag_for(write_id: bytes) -> str:
    return f'"{write_id.hex()}"'


def item_in(key: str, register: Register) -> Item:
    if register.entry is None:
        return Item(key, b"", None)
    return Item(key, register.entry.head, register.entry.body, etag_for(register.writes[-ID_BYTES:]))


def entry_for(item: Item) -> Entry | None:
    return None if item.body is None else Entry(item.head, item.body)


def matches(tags: str, item: Item, *, weakly: bool = False) -> bool:
    """Whether an If-Match or If-None-Match header names the item."""
    listed = (tag.strip().removeprefix("W/" if weakly else "").strip('"') for tag in tags.split(","))
    return item.body is not None and not {"*", item.etag.strip('"')}.isdisjoint(listed)


class Condition(NamedTuple):
    if_match: str | None = None
    if_none_match: str | None = None

    def check(self, item: Item) -> None:
        if self.if_match is not None and not matches(self.if_match, item):
            raise Changed(
                f"the key {item.key!r:.80} " + ("does not exist" if item.body is None else "has changed")
            )
        if self.if_none_match is not None and matches(self.if_none_match, item, weakly=True):
            raise Changed(f"the key {item.key!r:.80} exists")


ALWAYS = Condition()


class Buckets:
    def __init__(
        self, ring: Ring, replica: Replica, registers: Registers, leases: Leases, reclaimer: Reclaimer
    ) -> None:
        self.catalog = Catalog(ring, replica, registers, leases)
        self._ring = ring
        self._reclaimer = reclaimer
        self._registers = registers
        self._archive = Archive(registers, "keys")
        self._storage = replica.storage

    async def _reading(self, name: str, read: Callable[[str], Awaitable[T]]) -> T | None:
        """What `read` finds in the bucket's space. None if there is no such bucket."""
        segment = await self.catalog.segment(name)
        while segment:
            found = await read(KEYS_SPACE + segment)
            # A space that was dropped or replaced meanwhile may have been half deleted.
            if segment == (segment := await self.catalog.segment(name)):
                return found
        return None

    async def settle(self, space: str, updates: list[Update]) -> None:
        """As `Registers.settle`, but a replica whose disk is full reclaims space first."""
        try:
            await self._registers.settle(space, updates)
        except DiskFull:
            # A round may carry a batch of other writes too, and a replica wants space for twice the bytes.
            size = 2 * (BATCH_BYTES + sum(len(each.entry.body) for each in updates if each.entry))
            write = partial(self._registers.settle, space, updates)
            await self._reclaimer.retry_when_full(write, size, everywhere=True)

    async def _write(self, name: str, updates: list[Update], create: bool) -> bool:
        """False if there is no such bucket."""
        if segment := await self.catalog.segment(name, create=create):
            await self.settle(KEYS_SPACE + segment, updates)
            # A plain write that a drop overtakes counts as made just before it, or its resend would be a
            # second write. A condition, though, may have been checked in a space that was half deleted.
            is_conditional = any(update.change for update in updates)
            if is_conditional and await self.catalog.segment(name) != segment:
                raise Unavailable(f"the bucket {name!r} was dropped or replaced during the write")
        return segment is not None

    async def _was_applied(self, name: str, key: str, id: bytes) -> bool:
        """A key remembers only its latest writes, and none from before its bucket was dropped."""
        return await self._archive.has(name, id.hex() + key)

    def _note_applied(self, name: str, key: str, id: bytes) -> None:
        """The reply need not wait for this, since the key itself remembers the write for now."""
        self._ring.supervisor.spawn(quietly(self._archive.add(name, [id.hex() + key])))

    async def registers_of(self, name: str, keys: list[str]) -> list[Register]:
        """Those of the first keys: at least one, and a batch unless they are large."""
        keys = list(map(check_key, keys[:BATCH_KEYS]))
        registers = await self._reading(name, lambda space: self._registers.read_some(space, keys))
        return [Register()] * len(keys) if registers is None else registers

    async def get_some(self, name: str, keys: list[str]) -> list[Item]:
        """The items of the first keys, as many as `registers_of` gives."""
        return list(map(item_in, keys, await self.registers_of(name, keys)))

    async def get(self, name: str, key: str) -> Item:
        return (await self.get_some(name, [key]))[0]

    async def write(
        self, name: str, item: Item, condition: Condition = ALWAYS, id: bytes = b"", since: int | None = None
    ) -> str:
        """Put or delete a key, and return its ETag. A resend with the same `id` changes nothing."""
        update = Update(check_item(item).key, id or self._registers.new_id(), entry_for(item), since=since)
        is_archived = bool(id) and since is None  # With `since`, a send that comes too late is refused.
        if is_archived and await self._was_applied(name, item.key, id):
            return etag_for(id)
        if condition != ALWAYS:

            def change(register: Register) -> Entry | None:
                condition.check(item_in(item.key, register))
                return update.entry

            update.change = change
        if await self._write(name, [update], create=item.body is not None and condition.if_match is None):
            update.result()
        else:
            condition.check(Item(item.key, b"", None))
        if is_archived:
            self._note_applied(name, item.key, id)
        return etag_for(update.id)

    async def write_many(self, name: str, items: list[Item], request: bytes = b"") -> None:
        """Each key is written atomically by itself. Of equal keys the last counts. Check the items first.

        A resend of the same items with the same `request` id changes nothing.
        """
        id = xxh3_64_digest(msgspec.msgpack.encode((request, items))) if request else self._registers.new_id()
        if request and await self._was_applied(name, "", id):
            return
        updates = [
            Update(key, id, entry_for(item)) for key, item in {each.key: each for each in items}.items()
        ]
        for at in range(0, len(updates), BATCH_KEYS):
            batch = updates[at : at + BATCH_KEYS]
            if await self._write(name, batch, create=any(update.entry for update in batch)):
                for update in batch:
                    update.result()
        if request:
            self._note_applied(name, "", id)

    async def change_many(self, name: str, changes: dict[str, Change]) -> dict[str, RingError]:
        """Each key changes atomically by itself. Gives the errors of those that did not."""
        id = self._registers.new_id()
        updates = [Update(key, id, change=change) for key, change in changes.items()]
        for at in range(0, len(updates), _CHANGES_MAX):
            if not await self._write(name, updates[at : at + _CHANGES_MAX], create=False):
                raise no_such_bucket(name)
        refusals = {}
        for update in updates:
            try:
                update.result()
            except RingError as error:
                refusals[update.key] = error
        return refusals

    async def page(self, name: str, selection: Selection, limit: int, with_values: bool) -> Page:
        """The first keys of the selection's range, in order. A page may be short, or even empty."""

        async def read(space: str) -> Page:
            heads, rest = await self._registers.page(
                space, *selection.bounds, max(_ROWS_MIN, min(limit, BATCH_KEYS))
            )
            keys = list(heads)
            if len(keys) > limit:
                keys, rest = keys[:limit], keys[limit]
            if not with_values:
                return Page([Item(key, b"", None) for key in keys], rest)
            registers = await self._registers.read_some(space, keys)
            found = zip(keys, registers, strict=False)
            items = [item_in(key, register) for key, register in found if register.entry]
            return Page(items, keys[len(registers)] if len(registers) < len(keys) else rest)

        if (page := await self._reading(name, read)) is None:
            raise no_such_bucket(name)
        return page

    async def scan(
        self, name: str, selection: Selection, with_values: bool, limit: int = 1 << 62
    ) -> AsyncGenerator[list[Item], None]:
        start: str | None = selection.start
        while start is not None and limit > 0:
            page = await self.page(
                name, Selection(selection.prefix, start, selection.end), limit, with_values
            )
            start, limit = page.rest, limit - len(page.items)
            yield page.items

    async def _measured(self, segments: dict[str, str]) -> list[BucketInfo]:
        _, sizes = await self._registers.measure([KEYS_SPACE + segment for segment in segments.values()])
        return [
            BucketInfo(name, sum(keys for keys, _ in each.values()), sum(size for _, size in each.values()))
            for name, each in zip(segments, sizes, strict=True)
        ]

    async def all(self) -> list[BucketInfo]:
        return await self._measured(await self.catalog.segments())

    async def info(self, name: str) -> BucketInfo:
        if (segment := await self.catalog.segment(name)) is None:
            raise no_such_bucket(name)
        return (await self._measured({name: segment}))[0]

    def segments_here(self) -> list[str]:
        return [space.removeprefix(KEYS_SPACE) for space in self._storage.spaces if holds_keys(space)]

    async def remove_here(self, segment: str) -> None:
        for shard in list(self._storage.spaces.get(KEYS_SPACE + segment, {}).values()):
            self._storage.remove(shard)
            await asyncio.sleep(0)
