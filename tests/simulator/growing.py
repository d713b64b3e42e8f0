"""Clients that append to, replace in and remove from one dataset at once. Each knows its own files."""

import asyncio
from collections import Counter
from contextlib import suppress

from msgspec import msgpack
from msgspec.structs import replace

from ringmr.data.encoding.blocks import Packer, checksum
from ringmr.errors import DataLost, DiskFull, NotFound
from ringmr.model.dataset_files import path_key
from ringmr.model.manifest import Block, Commit, Manifest, StoredFile
from ringmr.model.sinks import DatasetTarget
from ringmr_node.store import datasets
from ringmr_node.store.manifests import heads
from simulator.programs import Program, numbers_in
from simulator.users import User, download
from simulator.workers import Operator, decode


class Growers(User):
    def __init__(self, world, name, excuses, *_):
        super().__init__(world, name, excuses)
        self._lanes = [{}, {}, {}]  # Each client's files: by path, their numbers.
        self._gone = []

    async def run(self, until):
        await self._append(self._lanes[0])
        await asyncio.gather(*(self._run_lane(files, until) for files in self._lanes))

    async def _run_lane(self, files, until):
        while self._world.clock.now < until:
            steps = [self._append] * 5 + [
                self._replace,
                self._remove_file,
                self._remove_file,
                self._append_job,
                self._read_by_job,
            ]
            await self._random.choice(steps if files else [self._append])(files)
            if self._random.random() < 0.2:
                await self._resend()
            await self._check_lane(files)
            await asyncio.sleep(0.6 * self._random.random())

    async def _append(self, files, replaces=()):
        segment, packer, stored, added = self._new_id(), Packer("pairs"), [], {}
        paths = [file.path for file in replaces] + [self._new_id() for _ in range(self._random.randint(1, 3))]
        blocks = []
        for path in paths:
            added[path] = []
            for _ in range(self._random.randint(1, 2)):
                added[path].append(number := next(self._numbers))
                blocks += packer.add(msgpack.encode([(0, [number])]), 1, path)
                blocks += packer.flush() if self._random.random() < 0.3 else ()
            stored.append(StoredFile(path, 1, number, records=len(added[path])))
        contents = {}
        for data, records, _ in [*blocks, *packer.flush()]:
            inline = data if self._random.random() < 0.6 else None
            contents[
                Block(segment, self._random.getrandbits(16), checksum(data), len(data), records, inline)
            ] = data
        manifest = Manifest("pairs", list(contents), stored)
        commit = Commit(self._name, segment, manifest, "append", list(replaces))
        async with self._leased(segment, [segment]):
            while not await self._upload(contents, commit):
                await asyncio.sleep(1)
        files |= added
        self._commits.append(commit)
        self.tally["uploads"] += 1

    async def _lookup(self, paths):
        keys = list(map(path_key, paths))
        return (await self._world.insist(lambda node: node.store.datasets.lookup(self._name, keys))).files

    async def _replace(self, files):
        await self._append(files, await self._lookup([self._random.choice(sorted(files))]))
        self.tally["files replaced"] += 1

    async def _with_room(self, call):
        while True:
            with suppress(DiskFull):
                return await self._world.insist(call)
            await asyncio.sleep(1)

    async def _remove_file(self, files):
        path, request = self._random.choice(sorted(files)), self._new_id()
        await self._with_room(lambda node: node.store.datasets.remove_files(self._name, path, request))
        del files[path]
        self._gone.append(path)
        self.tally["files removed"] += 1

    async def _append_job(self, files):
        """It copies one of this client's files."""
        job, path = self._new_id(), self._random.choice(sorted(files))
        program = Program("map", Operator(keys=7, seconds=0.03, inline=self._random.random() < 0.5), 1)

        async def submit(node):
            chosen = await node.store.datasets.manifest(self._name, path, compact=True)
            spec = program.spec(job, chosen.blocks)
            target = DatasetTarget(self._name, append=True)
            await node.jobs.submit(replace(spec, options=replace(spec.options, target=target)), "toy", 0)

        await self._with_room(submit)
        status = (await self._wait(job, lambda result: None)).status
        self._results[job] = None
        if status.state == "done":
            files[datasets.output_path(job)] = files[path]
            self.tally["jobs that appended"] += 1
        else:
            self._excuse(status)
            self._gone.append(datasets.output_path(job))

    async def _read_by_job(self, files):
        """It reads all of the dataset, while the other clients change that."""
        job, program = self._new_id(), Program("map", Operator(keys=7, seconds=0.01), 1)

        async def submit(node):
            blocks = (await node.store.datasets.manifest(self._name, compact=True)).blocks
            self.tally["indirect blocks read"] += sum(bool(block.listed) for block in blocks)
            await node.jobs.submit(program.spec(job, blocks), "toy", 0)

        async def check(result):
            found = Counter(numbers_in(await download(result, self._world.insist)))
            own = Counter(number for numbers in files.values() for number in numbers)
            assert {number: found[number] for number in own} == own, f"job {job} read {found}"

        await self._with_room(submit)
        outcome = await self._wait(job, lambda result: None)
        if outcome.result:
            await self._unless_evicted(job, check(outcome.result))
        else:
            self._excuse(outcome.status)
        with suppress(NotFound):  # A resend.
            await self._with_room(lambda node: node.engine.job_store.delete(job))

    async def _read(self, node):
        """By path, the numbers of one snapshot of the dataset."""
        manifest = await node.store.datasets.manifest(self._name)
        with node.store.leases.holding(manifest.segments):
            loaded = await asyncio.gather(
                *map(node.store.blocks.load, manifest.blocks), return_exceptions=True
            )
        if errors := [each for each in loaded if isinstance(each, Exception)]:
            raise errors[0]
        records = iter([record for data in loaded for record in decode(data)])
        if not manifest.files:  # Outputs alone are left.
            return None
        found = {file.path: numbers_in(next(records) for _ in range(file.records)) for file in manifest.files}
        assert len(found) == len(manifest.files) and next(records, None) is None, "a file is there twice"
        return found

    async def _check_lane(self, files):
        gone, found = list(self._gone), None
        with suppress(
            DataLost
        ):  # A reader that was cut off or frozen has lost its lease. The end checks all.
            found = await self._world.insist(self._read)
        if found is not None:
            assert {path: found.get(path) for path in files} == files, f"{found} does not have {files}"
            assert found.keys().isdisjoint(gone), "a file that was removed is back"

    async def check(self):
        world, files = self._world, {path: each for lane in self._lanes for path, each in lane.items()}
        assert await world.insist(self._read) in (files, None)
        listed = await world.insist(lambda node: node.store.datasets.files(self._name))
        assert sorted(file.path for file in listed) == sorted(files)
        assert sorted(file.path for file in await self._lookup([*files, *self._gone])) == sorted(files)
        info = (await world.insist(lambda node: node.store.datasets.head(self._name))).info
        assert (info.files, info.records) == (len(files), sum(map(len, files.values())))
        await self._check_disks()

    async def _check_disks(self):
        async def needed(node):
            store = node.store
            entries = [
                await store.registers.read(heads.SPACE, each.name) for each in await store.datasets.all()
            ]
            return [name for entry in entries for name in await store.datasets.names_in(entry)]

        for _ in range(100):
            names = {f"blocks/{name}" for name in await self._world.insist(needed)}
            stored = {
                name for host in self._world.hosts for name in host.drive.files if name.startswith("blocks")
            }
            if stored == names:
                return
            await asyncio.sleep(2)
        raise AssertionError(f"the disks have {stored - names} too, and lack {names - stored}")

    async def blocks(self):
        return []

    async def clear(self):
        await self._remove()
        await super().clear()
