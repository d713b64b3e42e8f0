"""The last stage of a job whose output is a bucket. Each task writes one slot's items from where they are.

It begins only when all of the job's own code has run. Every key that a job changes is marked, so a rerun,
a duplicate or a node that wakes late finds the mark and leaves the key alone.
"""

from collections.abc import AsyncGenerator, Callable
from functools import partial

import msgspec

from ringmr.errors import BadInput, Changed, Conflict, Unavailable
from ringmr.model.buckets import BATCH_BYTES, BATCH_KEYS, Item
from ringmr.model.manifest import Manifest
from ringmr.model.plan import Plan
from ringmr.model.reports import Failure, JobStatus
from ringmr.model.sinks import BucketTarget, Target
from ringmr_node.connectors.buckets.pieces import read_piece
from ringmr_node.connectors.buckets.references import version_of
from ringmr_node.connectors.buckets.writer import DIGEST_MASK, Fold, clash_in
from ringmr_node.engine.connectors import SinkConnector
from ringmr_node.engine.job_store import is_running
from ringmr_node.store.buckets.buckets import entry_for, item_in
from ringmr_node.store.buckets.catalog import Writer
from ringmr_node.store.registers.storage import KEYS_SPACE, Entry, Register
from ringmr_node.store.registers.updates import Once, Update
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Damaged, Report, TaskSpec, Workers


class _Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def _in_place_of(old: Register, item: Item, register: Register) -> Entry | None:
    if (register.version, register.writes) != (old.version, old.writes):
        raise Changed
    return entry_for(item)


class BucketSink(SinkConnector):
    def __init__(self, store: Store, workers: Workers) -> None:
        super().__init__(workers)
        self._store = store

    async def run(self, plan: Plan, spec: TaskSpec, on_split: Callable[[list[int]], None]) -> Report:
        assert isinstance(plan.options.target, BucketTarget)
        return await _SlotWriter(plan, plan.options.target, self._store, self._workers).run(spec)

    async def commit(self, job: str, target: Target, result: Manifest) -> int:
        assert isinstance(target, BucketTarget)
        return version_of(await self._store.buckets.catalog.publish(job, target))

    async def check_readable(self, status: JobStatus, version: int, result: Manifest) -> None:
        raise Conflict(f"job {status.id} keeps no result of its own: it wrote to {status.out}")


class _SlotWriter:
    def __init__(self, plan: Plan, output: BucketTarget, store: Store, workers: Workers) -> None:
        self._plan = plan
        self._output = output
        self._store = store
        self._workers = workers

    async def run(self, spec: TaskSpec) -> Report:
        if clash := clash_in(spec.notes):
            return Report(failure=clash)
        try:
            if self._output.mode == "reduce":
                await self._fold([])  # Code that cannot do it fails before anything is written.
            writer, once = await self._enrol(sum(map(int.from_bytes, spec.notes)) & DIGEST_MASK)
            write = self._reduce if self._output.mode == "reduce" else self._put
            async for items in self._batches(spec):
                await write(KEYS_SPACE + writer.segment, items, once)
        except _Failed as error:
            return Report(failure=error.failure)
        except Damaged as error:
            return Report(damaged=error.args[0])
        return Report(inline=b"")

    async def _enrol(self, digest: int) -> tuple[Writer, Once]:
        job, catalog = self._plan.id, self._store.buckets.catalog
        try:
            writers = await catalog.add_writer(job, self._output, digest)
        except Conflict as error:
            raise _Failed(Failure(str(error))) from None
        # Only ended jobs are dismissed. So a job that is still running now has had one number all along.
        ended = [each for each in writers if not await is_running(self._store, each)]
        if ended:
            await catalog.remove_writers(self._output.name, ended)
        if job in ended:
            raise Unavailable(f"job {job} has ended")
        if writers[job].digest != digest:
            raise _Failed(
                Failure("the job's code gave other output when lost work was redone, after writing had begun")
            )
        assert writers[job].segment == self._output.segment or self._output.mode != "replace"
        floor = min(writer.number for each, writer in writers.items() if each not in ended)
        return writers[job], Once(writers[job].number, floor)

    async def _batches(self, spec: TaskSpec) -> AsyncGenerator[list[Item], None]:
        """Last items first: the first write of a key is the one that counts."""
        size = 0
        batch: dict[str, Item] = {}
        for piece in reversed([piece for shuffle in spec.shuffles for piece in shuffle]):
            data = await read_piece(piece, self._store.disk)
            batch = {item.key: item for item in msgspec.msgpack.decode(data, type=list[Item])} | batch
            size += piece.size
            if len(batch) >= BATCH_KEYS // 2 or size > BATCH_BYTES:
                yield list(batch.values())
                batch, size = {}, 0
        yield list(batch.values())

    async def _put(self, space: str, items: list[Item], once: Once) -> None:
        id = self._store.registers.new_id()
        updates = [Update(item.key, id, entry_for(item), once=once) for item in items]
        await self._store.buckets.settle(space, updates)
        for update in updates:
            update.result()

    async def _reduce(self, space: str, items: list[Item], once: Once) -> None:
        registers = self._store.registers
        while items:
            olds = await registers.read_some(space, [item.key for item in items])
            due = [
                (old, new) for old, new in zip(olds, items, strict=False) if not once.has_marked(old.marks)
            ]
            pairs = [(item_in(new.key, old), new) for old, new in due if old.entry]
            folded, id = iter(await self._fold(pairs) if pairs else ()), registers.new_id()
            joined = [(old, next(folded) if old.entry else new) for old, new in due]
            updates = [
                Update(new.key, id, entry_for(new), partial(_in_place_of, old, new), once)
                for old, new in joined
            ]
            await self._store.buckets.settle(space, updates)
            items = items[len(olds) :]
            for update, (_, new) in zip(updates, due, strict=True):
                try:
                    update.result()
                except Changed:
                    items.append(new)

    async def _fold(self, pairs: list[tuple[Item, Item]]) -> list[Item]:
        try:
            folded = await self._workers.call(
                Fold(self._output.fold, self._plan.code, pairs), self._plan.id, self._plan.environment
            )
        except BadInput as crash:
            folded = Failure(str(crash))
        if isinstance(folded, Failure):
            raise _Failed(folded)
        return folded
