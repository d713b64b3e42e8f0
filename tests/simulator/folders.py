"""Jobs that write folders. The production code for S3 runs over a simulated bucket, one request at a time."""

import asyncio
from collections import Counter
from itertools import chain, count
from posixpath import dirname
from unittest.mock import patch

from msgspec import msgpack

from ringmr.data.encoding.blocks import checksum
from ringmr.data.filesystems.s3 import Object, Upload
from ringmr.data.folders.s3 import S3Folder
from ringmr.errors import Conflict, NoSuchFile, NotFound, Unavailable
from ringmr.model.files import Access
from ringmr.model.folders import STAGING_PREFIX, SUCCESS, Staged, stem_of
from ringmr.model.plan import JobOptions, JobSpec
from ringmr.model.sinks import FolderTarget
from ringmr_node.connectors.folders import calls
from ringmr_node.connectors.folders.sink import MERGING_RUNTIME
from ringmr_node.worker.protocol import Damaged, Piece, Report
from simulator.programs import Program, numbers_in
from simulator.simulation import Simulation
from simulator.users import User
from simulator.workers import ToyWorkers

_PREFIX = "out/"
_MODES = "error", "overwrite", "overwrite", "append", "replace_partitions"
_PARTITIONS = 3


class SimulatedBucket:
    """It notes what readers see whenever _SUCCESS appears, and lets none of that change while it is there."""

    def __init__(self, world):
        self.contents = {}
        self.pending = {}
        self.commits = []  # Each is a job, and the files that were there then.
        self._world = world
        self._ids = count()

    def folder(self, target):
        folder = S3Folder(target.path, target.staging, Access(is_resolved=True), False)
        folder._bucket = self
        return folder

    @staticmethod
    def _is_data(key):
        return not key.startswith((_PREFIX + STAGING_PREFIX, _PREFIX + SUCCESS))

    def files(self):
        return {key: msgpack.decode(data) for key, data in self.contents.items() if self._is_data(key)}

    def _changing(self, key):
        assert not (self._is_data(key) and _PREFIX + SUCCESS in self.contents), (
            f"{key} changed under _SUCCESS"
        )

    def head(self, key):
        if (data := self.contents.get(key)) is None:
            return None
        return Object(key, len(data), str(checksum(data)))

    def objects(self, prefix):
        return [self.head(key) for key in sorted(self.contents) if key.startswith(prefix)]

    def put(self, key, data):
        self._changing(key)
        self.contents[key] = data
        if key == _PREFIX + SUCCESS:
            self.commits.append((data.decode().split("-")[1], self.files()))

    def delete(self, keys):
        for key in filter(self.contents.__contains__, keys):
            self._changing(key)
            del self.contents[key]

    def delete_version(self, key, version):
        if (found := self.head(key)) and found.version == version:
            self.delete([key])

    def create_upload(self, key):
        self.pending[upload := Upload(key, str(next(self._ids)))] = b""
        return upload

    def upload_part(self, upload, number, data):
        self.pending[upload] += data
        return str(number)

    def complete_upload(self, upload, etags):
        if upload not in self.pending:
            raise NoSuchFile(f"the upload of {upload.key} does not exist")
        self.put(upload.key, self.pending.pop(upload))

    def abort_upload(self, upload):
        self.pending.pop(upload, None)

    def uploads(self, prefix):
        return [upload for upload in self.pending if upload.key.startswith(prefix)]


class FolderWorkers(ToyWorkers):
    """A record goes to the partition of its key, as the job's id with its numbers."""

    @property
    def _bucket(self):
        return self._process.world.bucket

    async def call(self, call, *more):
        if not isinstance(call, calls.FolderCall):
            return await super().call(call, *more)
        # A rare request is on its way for so long that other jobs come and go.
        await asyncio.sleep(self._random.choice([0.1] * 40 + [5]) * self._random.random())
        with (folder := self._bucket.folder(call.place.target)).guarded():
            result = call.on(folder)
        if not call.is_before_job and self._random.random() < 0.02:
            raise Unavailable("the reply was lost")
        return result

    async def run(self, spec, on_split):
        if spec.runtime != MERGING_RUNTIME:
            return await super().run(spec, on_split)
        await asyncio.sleep(0.01)
        try:
            files = self._read(chain(*spec.shuffles), msgpack.Decoder(list[Staged]).decode)
        except Damaged as damaged:
            return Report(damaged=damaged.args[0])
        return self._listing(files, 0)

    def _write(self, spec, operator, output, counters):
        if not isinstance(target := spec.output.target, FolderTarget):
            return super()._write(spec, operator, output, counters)
        files, stem = [], stem_of(spec.output.share, (spec.unit, spec.width), spec.start, 0)
        for part in sorted({key % _PARTITIONS for key, _ in output}):
            new = self._bucket.folder(target).create(f"key={part}/{stem}-{spec.job}.jsonl")
            own = numbers_in(record for record in output if record[0] % _PARTITIONS == part)
            new.file.write(msgpack.encode([spec.job, own]))
            files.append(new.finish())
        return self._listing(files, spec.unit % spec.slots)

    def _listing(self, files, slot):
        data = msgpack.encode(files)
        return Report([Piece(slot, 0, len(data), checksum(data), len(files))], data)


class FolderUser(User):
    def __init__(self, world, name, excuses):
        super().__init__(world, name, excuses)
        self._jobs = {}  # The mode of each, whether or not it was accepted.

    async def run(self, until):
        await self._put()
        while not self._jobs or self._world.clock.now < until + 3:
            jobs = [
                await self._submit(self._random.choice(_MODES)) for _ in range(self._random.choice([1, 2]))
            ]
            for job, program in filter(None, jobs):
                await self._see_through(job, program, may_cancel=True)

    async def _submit(self, mode, is_sound=False):
        job, program = self._new_id(), None
        while not program or (is_sound and program.poison):
            program = Program.pick(self._random, numbers_in(self._records), ["map", "group"])
        target = FolderTarget(f"s3://bucket/{_PREFIX[:-1]}", "jsonl", ["key"], mode)

        async def submit(node):
            async with node.jobs.unless_resent(job, 0):
                inputs = await node.inputs.resolve_all([self._name])
                options = JobOptions(target, speculate=program.speculate)
                await node.jobs.submit(JobSpec(job, inputs, program.graph(), options), "toy", 0)

        self._jobs[job] = mode
        try:
            await self._world.insist(submit)
        except Conflict as error:
            assert "is still writing" in str(error) or (mode == "error" and "already exists" in str(error)), (
                error
            )
            self.tally["jobs refused"] += 1
            await asyncio.sleep(0.5)
            return None
        self._world.say(f"{self._name}: job {job}, to {mode}, is {program}")
        return job, program

    async def _see_through(self, job, program, may_cancel=False):
        if cancelled := may_cancel and self._random.random() < 0.2:
            await asyncio.sleep(2 * self._random.random())
            await self._world.insist(lambda node: node.jobs.cancel(job))
        status = (await self._wait(job, None)).status
        self._world.say(f"{self._name}: job {job} is {status.state}: {status.error}")
        self.tally[f"jobs {status.state}"] += 1
        assert (job in dict(self._world.bucket.commits)) == (status.state == "done"), (
            f"job {job} is {status.state}"
        )
        if status.state == "cancelled":
            assert cancelled, f"nobody cancelled job {job}"
        elif status.state == "failed" and not (program.poison and status.record == program.poison):
            self._excuse(status)

    def _check_commits(self):
        bucket, before = self._world.bucket, {}
        assert len(dict(bucket.commits)) == len(bucket.commits), "a job was committed twice"
        for job, files in bucket.commits:
            own = {key: numbers for key, (writer, numbers) in files.items() if writer == job}
            assert Counter(chain(*own.values())) == Counter(numbers_in(self._records)), "lost or doubled"
            mode, replaced = self._jobs[job], set(map(dirname, own))
            assert mode != "error" or not before, f"job {job} wrote into a folder that existed"
            kept = {
                key
                for key in before
                if mode == "append" or (mode == "replace_partitions" and dirname(key) not in replaced)
            }
            assert files.keys() - own.keys() == kept, (
                f"job {job}, to {mode}, left {list(files)} of {list(before)}"
            )
            before = files
        assert bucket.files() == before, "the folder is not as its last commit left it"
        assert not before or _PREFIX + SUCCESS in bucket.contents, "_SUCCESS has gone"

    async def check(self):
        """A node that dies may leave what it staged to the next job on the folder."""
        await asyncio.sleep(10)
        self._check_commits()
        if self._world.is_calm:
            await self._check_cleared()
        for _ in range(200):
            if submitted := await self._submit("append", is_sound=True):
                break
        await self._see_through(*submitted)
        await self._check_cleared()
        self._check_commits()
        for job in self._jobs:
            try:
                await self._world.insist(lambda node, job=job: node.jobs.outcome(job))
                self._results[job] = None
            except NotFound:
                assert job not in dict(self._world.bucket.commits)

    async def _check_cleared(self):
        await asyncio.sleep(30)
        bucket = self._world.bucket
        left = [*bucket.pending, *(key for key in bucket.contents if STAGING_PREFIX in key)]
        assert not left, f"{left} are left"


class FolderSimulation(Simulation):
    def __init__(self, seed, trace=None):
        super().__init__(seed, trace)
        world = self.world
        world.workers_kind, world.bucket = FolderWorkers, SimulatedBucket(world)
        world.is_calm = self.weather_name == "calm"
        self._users = [FolderUser(world, "dan", self._faults.excuses)]

    def run(self):
        with patch.object(calls, "FILES_PER_CALL", 1):
            return super().run()
