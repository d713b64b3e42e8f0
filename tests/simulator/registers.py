"""Clients that race on registers and on a bucket's keys, and judge the history of each."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from itertools import count

from ringmr.errors import Changed, Conflict, DiskFull, NotFound, Unavailable
from ringmr.model.buckets import Item, Selection
from ringmr_node.store.buckets.buckets import ALWAYS, Condition
from ringmr_node.store.registers.storage import Entry
from support.linearizability import UNKNOWN, Read, RefusedSwap, Swap, Write, check_linearizable

_BUCKET = "shared"
_SPACE = "register"


class Registers:
    """Several clients that race on a few registers."""

    def __init__(self, world):
        self._world = world
        self._keys = ["a", "b", "c"]
        self._histories = defaultdict(list)
        self._values = count()
        self._seen = {}

    async def _read(self, key, ask):
        began = self._world.clock.now
        entry = await ask(lambda node: node.store.registers.read(_SPACE, key))
        self._seen[key] = entry and entry.head
        self._histories[key].append(Read(began, self._world.clock.now, self._seen[key]))

    async def _put(self, node, key, value, conditional, expected):
        def change(register):
            if conditional and (register.entry and register.entry.head) != expected:
                raise Conflict("it has another value")
            return value and Entry(value)

        await node.store.registers.update(_SPACE, key, change)

    async def _write(self, key, value, conditional):
        clock, expected = self._world.clock, self._seen.get(key)
        began = clock.now
        try:
            await self._world.ask(lambda node: self._put(node, key, value, conditional, expected))
            ended, self._seen[key] = clock.now, value
        except (Conflict, Changed):
            return self._histories[key].append(RefusedSwap(began, clock.now, expected))
        except (Unavailable, DiskFull):
            ended = UNKNOWN
        done = Swap(began, ended, expected, value) if conditional else Write(began, ended, value)
        self._histories[key].append(done)

    async def _operate(self, key):
        kind, value = self._world.random.random(), b"%d" % next(self._values)
        if kind < 0.4:
            with suppress(Unavailable):
                await self._read(key, self._world.ask)
        else:
            await self._write(key, value if kind < 0.95 else None, conditional=kind < 0.75)

    async def run(self, until):
        random, operations = self._world.random, []
        while self._world.clock.now < until:
            key = random.choice(self._keys[:3])
            operations += [self._world.spawn(self._operate(key)) for _ in range(random.choice([1, 1, 3]))]
            await asyncio.sleep(random.choice([0.005, 0.3, 1.5]) * random.random())
        await asyncio.gather(*operations)

    async def check(self):
        for key in list(self._histories):
            await self._read(key, self._world.insist)
            check_linearizable(self._histories[key], f"register {key}")

    async def clear(self):
        """Tombstones last."""


class BucketKeys(Registers):
    """The same on a bucket, with batches, listings and drops besides."""

    def __init__(self, world):
        super().__init__(world)
        self._keys = [f"{number:03}" for number in range(world.random.choice([8] * 8 + [32] * 7 + [400]))]
        self._etags = {}  # By key and value.

    def _note(self, began, item):
        self._seen[item.key], self._etags[item.key, item.body] = item.body, item.etag
        self._histories[item.key].append(Read(began, self._world.clock.now, item.body))

    async def _read(self, key, ask):
        began = self._world.clock.now
        self._note(began, await ask(lambda node: node.store.buckets.get(_BUCKET, key)))

    async def _put(self, node, key, value, conditional, expected):
        condition = ALWAYS
        if conditional:
            condition = Condition(self._etags[key, expected]) if expected else Condition(if_none_match="*")
        self._etags[key, value] = await node.store.buckets.write(_BUCKET, Item(key, b"", value), condition)

    async def _list(self, ask):
        began, found = self._world.clock.now, {}
        with suppress(NotFound):
            page = await ask(lambda node: node.store.buckets.page(_BUCKET, Selection(), 1000, True))
            assert page.rest is None
            found = {item.key: item for item in page.items}
        for key in self._keys:
            self._note(began, found.get(key) or Item(key, b"", None))

    async def _write_all(self, values, request):
        began, ended = self._world.clock.now, UNKNOWN
        with suppress(Unavailable, DiskFull, NotFound):
            await self._world.ask(request)
            ended = self._world.clock.now
        for key, value in values.items():
            self._histories[key].append(Write(began, ended, value))

    async def _operate(self, key):
        random, number = self._world.random, b"%d" % next(self._values)
        kind = random.random() if self._histories else 0
        if kind < 0.35:
            keys = random.sample(self._keys, random.choice([2, len(self._keys) // 4, len(self._keys)]))
            items = [Item(key, b"", number if random.random() < 0.9 else None) for key in keys]
            values = {item.key: item.body for item in items}
            await self._write_all(values, lambda node: node.store.buckets.write_many(_BUCKET, items))
        elif kind < 0.45:
            with suppress(Unavailable):
                await self._list(self._world.ask)
        elif kind < 0.48:
            await self._write_all(
                dict.fromkeys(self._keys),
                lambda node: node.store.buckets.catalog.drop(_BUCKET, number.decode()),
            )
        else:
            await super()._operate(key)

    async def check(self):
        await self._list(self._world.insist)
        for key, history in self._histories.items():
            check_linearizable(history, f"key {key}")

    async def clear(self):
        with suppress(NotFound):
            await self._world.insist(lambda node: node.store.buckets.catalog.drop(_BUCKET, "last"))
