"""What the ring has lost, or would lose along with its dead nodes.

A lost block fails whatever reads it. A lost name or key is just absent, so the status warns of those until a
backup has been restored or the loss is accepted.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ringmr.errors import DataLost, RingError, Unavailable
from ringmr.model.health import Losses
from ringmr.model.manifest import Manifest
from ringmr_node.cluster.ring import Ring
from ringmr_node.engine import job_store
from ringmr_node.store.manifests import heads
from ringmr_node.store.registers.storage import Entry
from ringmr_node.store.store import Store

_READ_SECONDS = 1.0  # A status waits no longer for the register, and meanwhile keeps its warning.


def recovery_register(losses: int) -> tuple[str, str]:
    """For the layout's count of losses: the job of the last backup restored whole, or empty if accepted."""
    return "backups", f"restored {losses}"


class LossService:
    def __init__(self, ring: Ring, store: Store) -> None:
        self._ring = ring
        self._store = store
        self._recovered_from = 0  # The latest count of losses that is known to have its register.

    async def has_lost_keys(self) -> bool:
        losses = self._ring.layout.losses
        if losses > self._recovered_from:
            with suppress(RingError, TimeoutError):
                async with asyncio.timeout(_READ_SECONDS):
                    if await self._store.registers.read(*recovery_register(losses)):
                        self._recovered_from = losses
        return losses > self._recovered_from

    async def accept(self) -> None:
        space, key = recovery_register(self._ring.layout.losses)
        await self._store.registers.update(space, key, lambda register: register.entry or Entry(b""))

    async def survey(self) -> Losses:
        datasets = await self._unreadable(heads.SPACE, self._store.datasets.names_in)
        jobs = await self._unreadable(job_store.SPACE, self._names_in_result)
        # Whichever of several dead replicas is forgotten first, the loss begins with it.
        partitions, holders = self._ring.layout.stranded(self._ring.view.is_up)
        majority = self._ring.agreement.has_majority
        return Losses("", datasets, jobs, partitions, majority, holders, await self.has_lost_keys())

    async def _names_in_result(self, entry: Entry) -> list[str]:
        return await self._store.indirect.names_of((job_store.result_in(entry) or Manifest("")).blocks)

    async def _unreadable(self, space: str, names_in: Callable[[Entry], Awaitable[list[str]]]) -> list[str]:
        """The keys that have a block which no node in reach holds."""
        found = []
        for key, entry in (await self._store.registers.salvage(space)).items():
            try:
                names = await names_in(entry)
            except (DataLost, Unavailable):  # A page of its manifest is such a block.
                found.append(key)
                continue
            copies = await self._store.blocks.locate(dict.fromkeys(self._ring.view.up, names))
            if not all(copies[name] for name in names):
                found.append(key)
        return found
