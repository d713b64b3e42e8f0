"""The places that a job's output can go, each with a model of what it must hold, as a client sees it.

To put a new kind of sink in the simulator, subclass `Result` and add the class to `SINKS`.
"""

import asyncio
from contextlib import suppress

from ringmr.errors import DiskFull, NotFound
from ringmr.model.buckets import PREFIX, Selection
from ringmr_node.connectors.targets import target_for
from ringmr_node.engine.job_store import check_kept
from simulator.programs import GROUPING_SHAPES, SHAPES
from simulator.users import download
from simulator.workers import item_of, record_in


class Result:
    """The output stays with its job. One job at a time uses a sink, from `begin` to `ended`."""

    shapes = SHAPES  # Of the programs that may write it.
    keeps_order = True
    excuses = ()  # Words by which a job may fail here.

    def __init__(self, world, name):
        self._world, self._name = world, name

    def __repr__(self):
        return self._name

    def begin(self, program):
        """Choose how this program's job is to write."""

    async def target(self, node, job, inputs):
        return await target_for(job, None, node.store)

    async def ended(self, outcome, program, records, ordered):
        """Check what a job that read `records` has left. If it is done, give what a job after it reads."""
        if outcome.status.state != "done":
            return None
        check_kept(outcome.status)
        result = await download(outcome.result, self._world.insist)
        program.check(records, result, ordered)
        return result

    async def chain_ended(self):
        """No job reads or writes it now."""

    async def check(self):
        """Nothing that is left of an ended job has changed it."""

    async def clear(self):
        pass


class Dataset(Result):
    async def target(self, node, job, inputs):
        return await target_for(job, self._name, node.store, overwrite=True)

    async def _manifest(self):
        with suppress(NotFound):
            return await self._world.insist(
                lambda node: node.store.datasets.manifest(self._name, compact=True)
            )

    async def ended(self, outcome, program, records, ordered):
        """It is removed at once, which must not harm a job that has been waiting for it."""
        assert await self._manifest() == outcome.result, f"dataset {self._name} is not the job's output"
        result = await super().ended(outcome, program, records, ordered)
        if outcome.result:
            request = self._world.random.randbytes(8).hex()
            await self._world.insist(lambda node: node.store.datasets.remove(self._name, request))
        return result

    async def check(self):
        assert await self._manifest() is None, f"dataset {self._name} has come back"


class Bucket(Result):
    shapes = GROUPING_SHAPES
    keeps_order = False
    excuses = ("gave other output when lost work was redone",)

    def __init__(self, world, name):
        super().__init__(world, name)
        self.reference = PREFIX + name
        self.contents = {}  # None while a job that did not finish may still be writing.
        self._mode = None

    def begin(self, program):
        modes = ["replace", "merge", "reduce", "reduce", "reduce"]
        self._mode = "replace" if program.mapper.random else self._world.random.choice(modes)

    async def target(self, node, job, inputs):
        return await target_for(job, self.reference, node.store, mode=self._mode, fold="toy", inputs=inputs)

    async def _read(self):
        async def scan(node):
            pages = node.store.buckets.scan(self._name, Selection(), with_values=True)
            return dict([record_in(item) async for page in pages for item in page])

        with suppress(NotFound):
            return await self._world.insist(scan)
        return {}

    async def ended(self, outcome, program, records, ordered):
        before, found, is_done = self.contents, await self._read(), outcome.status.state == "done"
        if self._mode == "replace":
            if is_done:
                program.check(records, list(found.items()), ordered=False)
            assert is_done or found == before, f"an unfinished job made {found} of {before}"
            self.contents = found
        else:
            kept = before if self._mode == "reduce" else {}
            after = before | {key: sorted(kept.get(key, []) + new) for key, new in program.answer(records)}
            for key in before.keys() | after.keys() | found.keys():
                allowed = [after.get(key)] if is_done else [after.get(key), before.get(key)]
                assert found.get(key) in allowed, (
                    f"after a {self._mode}, {key} is {found.get(key)}, not {allowed}"
                )
            self.contents = found if is_done else None
        return list(found.items()) if is_done else None

    async def chain_ended(self):
        """A client writes over the job's keys, so that a late attempt that wrote one again would show."""
        if self.contents is None:
            await self.clear()
        random = self._world.random
        for key in random.sample(range(7), 3):
            item, request = item_of((key, [random.randrange(1000, 2000)])), random.randbytes(8)
            while True:
                with suppress(DiskFull):
                    await self._world.insist(
                        lambda node, i=item, r=request: node.store.buckets.write(self._name, i, id=r)
                    )
                    break
                await asyncio.sleep(1)
            self.contents[key] = record_in(item)[1]

    async def check(self):
        found = await self._read()
        assert found == self.contents, f"bucket {self._name} holds {found}, not {self.contents}"

    async def clear(self):
        request = self._world.random.randbytes(8).hex()
        with suppress(NotFound):
            await self._world.insist(lambda node: node.store.buckets.catalog.drop(self._name, request))
        self.contents = {}


SINKS = (Result, Dataset, Bucket)
