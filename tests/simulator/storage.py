"""A data directory in memory. Writes take time, and a power cut takes what was not synced."""

import asyncio
import sqlite3

from ringmr.errors import DiskFull
from ringmr_node.cluster.database import Database


class Drive:
    """It outlives processes, and serves each in turn as its Disk."""

    def __init__(self, random):
        self.files = {}
        self.full = False
        self.latency = 0.002
        self.committed = self.synced = None  # Images of the database.
        self._unsynced = {}  # Names.
        self._random = random

    def delay(self):
        return self.latency * (0.1 + self._random.random())

    def snapshot(self):
        copy = Drive(self._random)
        copy.files, copy.committed = dict(self.files), self.committed
        return copy

    def cut_power(self):
        self.committed = self._random.choice([self.synced, self.synced, self.committed])
        for name in self._unsynced:
            if name in self.files:
                self._random.choice([self.files.pop, self.damage, len])(name)
        self._unsynced = {}

    def damage(self, name):
        data = self.files[name]
        self.files[name] = data[: len(data) // 2].ljust(len(data), b"\xc1")

    async def _later(self, work):
        """As in a thread: cancelling the wait does not stop the work."""
        if not self.latency:
            return work()
        loop = asyncio.get_running_loop()

        def finish():
            try:
                result = work()
            except DiskFull as error:
                return done.cancelled() or done.set_exception(error)
            return done.cancelled() or done.set_result(result)

        done = loop.create_future()
        loop.call_later(self.delay(), finish)
        return await done

    def put(self, name, parts, synced=False):
        if self.full:
            raise DiskFull("the disk is full")
        content = bytearray(b"" if synced else self.files.get(name, b""))
        for offset, data in parts:
            content = content.ljust(offset, b"\0")
            content[offset : offset + len(data)] = data
        self.files[name] = bytes(content)
        if not synced:
            self._unsynced[name] = None

    def get(self, name, offset, size):
        return self.files.get(name, b"")[offset : offset + size]

    async def store(self, name, data):
        await self._later(lambda: self.put(name, [(0, data)], synced=True))

    async def write(self, name, parts):
        await self._later(lambda: self.put(name, parts))

    async def read(self, name, ranges=None):
        return await self._later(lambda: [self.get(name, *each) for each in ranges or [(0, 1 << 30)]])

    async def write_each(self, files):
        for name, parts in files.items():
            await self.write(name, parts)

    async def read_each(self, files):
        return [await self.read(name, ranges) for name, ranges in files.items()]

    async def remove(self, name):
        def found():
            return [each for each in self.files if each == name or each.startswith(f"{name}/")]

        if found():
            await self._later(lambda: [self.files.pop(each) for each in found()])

    def names(self, folder):
        inside = (name[len(folder) + 1 :] for name in self.files if name.startswith(f"{folder}/"))
        return sorted({name.partition("/")[0] for name in inside})

    def size(self, name):
        return len(self.files[name]) if name in self.files else None

    def free(self):
        return 0 if self.full else 1 << 30

    def locate(self, name):
        return name


class DriveDatabase(Database):
    def __init__(self, drive):
        self._drive = drive
        connection = sqlite3.connect(":memory:")
        if drive.committed:
            connection.deserialize(drive.committed)
            drive.synced = drive.committed
        else:
            connection.execute("PRAGMA page_size = 1024")  # Each commit copies every page.
        super().__init__(connection)

    def as_committed(self):
        """What a worker's own connection would see."""
        connection = sqlite3.connect(":memory:")
        connection.deserialize(self._drive.committed)
        return connection

    def commit(self):
        self._connection.commit()
        self._drive.committed = self._connection.serialize()

    async def flush(self, synced):
        self.commit()
        if synced:
            await asyncio.sleep(self._drive.delay())
            self._drive.synced = self._drive.committed
