"""Blocks as a task's input: those of a dataset, an upload, a range or another job's result."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from ringmr.errors import DataLost, Unavailable
from ringmr.model.manifest import Block
from ringmr.model.plan import Plan
from ringmr.model.reports import Failure
from ringmr.model.sources import BlockSplit, InputSplit
from ringmr_node.cluster.ring import Ring
from ringmr_node.engine.connectors import Abandon, SourceConnector, Staging
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import STRIKES_MAX, Extent, Report, TaskSpec

_STARVED_STRIKES = (
    0.5  # For each second that an input is out of reach; half that while a node is expected back.
)


class BlockSource(SourceConnector):
    def __init__(self, ring: Ring, store: Store) -> None:
        self._ring = ring
        self._blocks = store.blocks
        self._indirect = store.indirect

    async def open(self, plan: Plan, split: InputSplit | None, spec: TaskSpec, staging: Staging) -> TaskSpec:
        assert isinstance(split, BlockSplit)
        position, extents = 0, []
        is_needed = not any(block.records for block in split.blocks)  # They are then read for their columns.
        for block in await self._direct(plan, split):
            if block.records:
                is_needed = position < spec.stop and spec.start < position + block.records
            skipped = Extent("", 0, 0, 0, block.records)
            extent = await self._bring(plan, block, staging) if is_needed else skipped
            extents.append(replace(extent, is_mixed=True) if block.is_mixed else extent)
            position += block.records
        return replace(spec, blocks=extents, offset=split.offset, input=split.input)

    async def _direct(self, plan: Plan, split: BlockSplit) -> list[Block]:
        blocks = list[Block]()
        for block in split.blocks:
            async with self._reading(plan, block):
                blocks += [each async for each in self._indirect.each([block])]
        return blocks

    async def _bring(self, plan: Plan, block: Block, staging: Staging) -> Extent:
        if block.inline is not None:
            return Extent("", 0, block.size, block.checksum, block.records, block.inline)
        if path := self._blocks.path_here(block.name):
            return Extent(path, 0, block.size, block.checksum, block.records)
        async with self._reading(plan, block):
            data = await self._blocks.fetch(block.name)
        return await staging.add(data, block.records)

    @asynccontextmanager
    async def _reading(self, plan: Plan, block: Block) -> AsyncIterator[None]:
        try:
            yield
        except (DataLost, Unavailable) as error:
            failure = Failure(f"cannot read {plan.labels.get(block.segment, 'the input')}: {error}")
            if isinstance(error, DataLost):
                raise Abandon(STRIKES_MAX / 2, failure) from None
            await asyncio.sleep(1)
            strikes = _STARVED_STRIKES / 2 if self._ring.view.excused else _STARVED_STRIKES
            # A node that is cut off must not fail a job that the others can finish.
            raise Abandon(strikes if self._ring.agreement.has_majority else 0, failure) from None

    async def examine(self, split: InputSplit | None, report: Report) -> None:
        assert isinstance(split, BlockSplit)
        if not report.damaged:
            return
        async for block in self._indirect.each(split.blocks):
            if block.checksum == report.damaged.checksum:
                await self._blocks.read_here(block.name)  # Which has it replaced if it is damaged.
