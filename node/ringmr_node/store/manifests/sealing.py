"""Sealing a dataset's tail in the background, once it has grown."""

import asyncio
from functools import partial

from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import quietly
from ringmr_node.store.manifests import tree
from ringmr_node.store.manifests.heads import (
    DatasetHead,
    Heads,
    entry_of,
    root_in,
)
from ringmr_node.store.manifests.pages import Confirmation
from ringmr_node.store.manifests.root import Root
from ringmr_node.store.registers.storage import Entry


class Sealer:
    def __init__(self, ring: Ring, heads: Heads) -> None:
        self._ring = ring
        self._heads = heads
        self._tasks: dict[str, asyncio.Task[None]] = {}
        heads.on_long_tail = self._start

    def _start(self, name: str) -> None:
        if name not in self._tasks:
            self._tasks[name] = self._ring.supervisor.spawn(quietly(self._seal(name)))
            self._tasks[name].add_done_callback(lambda _: self._tasks.pop(name))

    async def wait(self, name: str, seconds: float) -> None:
        if name in self._tasks:
            await asyncio.wait([self._tasks[name]], timeout=seconds)

    async def _seal(self, name: str) -> None:
        pages = self._heads.pages
        while (before := await self._heads.root(name)) and tree.needs_seal(before):
            async with pages.drafting(before.holds) as draft:
                sealed = await tree.sealed(draft, before, self._ring.new_id())
                async with pages.confirmation().of(draft.written) as stored:
                    await self._heads.update(name, partial(_with_seal, before, sealed, stored))


def _with_seal(
    before: Root, sealed: Root, stored: Confirmation, head: DatasetHead, entry: Entry | None
) -> Entry | None:
    stored.check()
    if not (now := root_in(entry)) or (now.edition, now.patience) != (before.edition, before.patience):
        return entry
    return entry_of(head, tree.with_later_appends(sealed, before, now))
