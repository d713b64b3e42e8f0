"""A toy runtime that takes simulated time. A record is a key with a list of numbers, and a number is
never made or dropped, so any result shows what was lost or doubled."""

import asyncio
from bisect import bisect_left
from contextlib import closing
from dataclasses import dataclass
from math import inf

from msgspec import DecodeError, Struct, json, msgpack
from xxhash import xxh3_64_intdigest

from ringmr.data.encoding.blocks import Packer, checksum, unpack
from ringmr.errors import DiskFull
from ringmr.model.buckets import Item
from ringmr.model.file_inputs import FileScan
from ringmr.model.plan import RANKS
from ringmr.model.reports import Failure
from ringmr.model.sources import POSITION_BITS
from ringmr_node.store.reader import Reader, ShardMoved
from ringmr_node.worker.protocol import Crashed, Damaged, Extent, Piece, Report

Record = tuple[int, list[int]]
_decode = msgpack.Decoder(list[Record]).decode
_RESULT_BLOCK_RECORDS = 8
_FLUSH_RECORDS = 4  # Then each slot's piece ends, so a task may have several for one slot.


def item_of(record):
    """As a bucket holds it."""
    return Item(str(record[0]), b"", json.encode(sorted(record[1])))


def record_in(item):
    return int(item.key), json.decode(item.body)


def decode(data):
    """A bare list of records, or a block with such a list in each span."""
    try:
        return _decode(data)
    except DecodeError:
        return [record for _, content in unpack(data)[1] for record in _decode(content)]


class Operator(Struct, frozen=True):
    keys: int  # A record's new key is its least number modulo this. With 0 it keeps its key.
    seconds: float = 0.0  # For each record.
    random: bool = False  # Its new key is a random one instead.
    inline: bool = False  # Whether small output travels in the receipt.
    raises_on: int | None = None
    crashes_on: int | None = None
    stage: int = 0
    keeps: int = 1  # Under a limit, one record in so many passes: by its number, or else at random.
    counts: bool = True


@dataclass
class Execution:
    """One run of a task, as seen from outside the protocol."""

    process: object
    start: int
    stop: int
    ended: float = inf


class ToyWorkers:
    def __init__(self, count, process, drive, random, executions):
        self.count = count
        self.gpus = 0
        self.slowness = 1.0
        self._is_cutting = False
        self.crashes = 0  # So many tasks are yet to lose their worker.
        self._process, self._drive, self._random, self._executions = process, drive, random, executions

    def _read(self, extents, decode=decode):
        records = []
        for extent in extents:
            if not extent.size:  # Outside the task's range.
                records += [None] * extent.records
                continue
            data = extent.inline or self._drive.get(extent.path, extent.offset, extent.size)
            if checksum(data) != extent.checksum:
                raise Damaged(extent)
            records += decode(data)
        return records

    def _items(self, scan, partition):
        if partition in scan.copies:
            copied = self._read(scan.copies[partition], msgpack.Decoder(list[Item]).decode)
            return [item for item in {each.key: each for each in copied}.values() if item.body is not None]
        if (shard := scan.shards.get(partition)) is None:
            return []
        reader = Reader(self._process.node.ring.database.as_committed())
        try:
            with closing(reader), reader.transaction(shard), reader.items_between(shard, ("", None)) as rows:
                return [Item(*row) for row in rows]
        except ShardMoved:
            raise Damaged(Extent(scan.database, 0, 0, 0, 0)) from None

    def _input(self, spec):
        """The records of the whole split or slot in order, each after its position there."""
        if isinstance(spec.scan, FileScan):
            placed, start = [], 0
            for given in spec.scan.ranges:
                records = _decode(given.notes)
                placed += [(start + given.positions * at // len(records), r) for at, r in enumerate(records)]
                start += given.positions
            return placed
        if spec.scan:
            return sorted(
                (
                    at << POSITION_BITS | xxh3_64_intdigest(item.key.encode()) >> 64 - POSITION_BITS,
                    record_in(item),
                )
                for at, partition in enumerate(spec.scan.part.sizes)
                for item in self._items(spec.scan, partition)
            )
        if spec.blocks:
            return list(enumerate(self._read(spec.blocks)))
        groups = {}
        for key, numbers in self._read(extent for shuffle in spec.shuffles for extent in shuffle):
            groups.setdefault(key, []).extend(numbers)
        return [(at * RANKS // len(groups), group) for at, group in enumerate(sorted(groups.items()))]

    def traces(self, job):
        return []

    async def run(self, spec, on_split):
        operator = msgpack.decode(spec.operators[0].payload, type=Operator)
        await asyncio.sleep(0.001)
        if isinstance(spec.scan, FileScan) and spec.scan.ranges[0].file.version == self._process.node.ring.me:
            return Report(unseen=Failure("no such file"))
        try:
            placed = self._input(spec)
            shared = self._read(extent for broadcast in spec.broadcasts for extent in broadcast)
        except Damaged as damaged:
            return Report(damaged=damaged.args[0])
        execution = Execution(self._process, spec.start, spec.stop)
        self._executions[spec.job, spec.operators[0].payload, spec.unit].append(execution)
        positions, records = [position for position, _ in placed], [record for _, record in placed]
        start, stop = bisect_left(positions, spec.start), bisect_left(positions, spec.stop)
        each = operator.seconds * self.slowness * self._random.uniform(0.8, 1.2)
        await asyncio.sleep(each)
        if spec.slice_seconds and (left := stop - start - 1) * each > spec.slice_seconds:
            parts = min(spec.split_max, left, int(left * each / spec.slice_seconds) + 1)
            cuts = [positions[start + 1 + left * part // parts] for part in range(parts)]
            execution.stop, stop = cuts[0], start + 1
            on_split(cuts)
        kept = records[start:stop]
        if spec.quota is not None:
            places = [at for at in range(start, stop) if self._passes(operator, records[at])][: spec.quota]
            kept, stop = [records[at] for at in places], places[-1] + 1 if len(places) == spec.quota else stop
        if self._process.node.ring.gossip.me.spot and spec.slice_seconds and spec.quota is None:
            if (done := start + 1 + await self._until_cut(each, stop - start - 1)) < stop:
                execution.stop, stop, kept = positions[done], done, records[start:done]
                on_split([execution.stop])
        else:
            await asyncio.sleep(each * (stop - start - 1))
        numbers = [number for _, numbers in records[start:stop] for number in numbers]
        if operator.raises_on in numbers:
            return Report(failure=Failure("the job's code raised", record=operator.raises_on))
        if operator.crashes_on in numbers:
            raise Crashed(Failure("the worker died", record=operator.crashes_on if spec.careful else None), 1)
        if self.crashes:
            self.crashes -= 1
            raise Crashed(Failure("the worker was killed"), 1)
        output = [(self._key(operator, record, shared), record[1]) for record in kept]
        counters = {"numbers": len(numbers)} if operator.counts and not spec.slots else {}
        report = self._write(spec, operator, output, counters)
        if not report.disk_error:
            execution.ended = asyncio.get_running_loop().time()
        return report

    def cut_short(self):
        self._is_cutting = True

    async def _until_cut(self, seconds, records):
        """How many of the records were worked on."""
        for done in range(records):
            if self._is_cutting:
                return done
            await asyncio.sleep(seconds)
        return records

    def _passes(self, operator, record):
        return (
            self._random.randrange(operator.keeps) if operator.random else record[1][0] % operator.keeps
        ) == 0

    def _key(self, operator, record, shared):
        if shared:
            return sum(key for key, _ in shared)
        if not operator.keys:
            return record[0]
        return self._random.randrange(operator.keys) if operator.random else min(record[1]) % operator.keys

    def _write(self, spec, operator, output, counters):
        parts = {}
        for at, record in enumerate(output):
            part = (
                (at // _FLUSH_RECORDS, record[0] % spec.slots)
                if spec.slots
                else (at // _RESULT_BLOCK_RECORDS, 0)
            )
            parts.setdefault(part, []).append(record)
        content, pieces, note = b"", [], b""
        if is_for_bucket := spec.output.kind == "target":
            note = (sum(checksum(msgpack.encode(item_of(each))) for each in output) % (1 << 63)).to_bytes(9)
        for (_, slot), records in sorted(parts.items()):
            data = msgpack.encode(list(map(item_of, records)) if is_for_bucket else records)
            if spec.output.kind == "result":  # Nodes join and divide the blocks of a dataset by their spans.
                packer = Packer("pairs")
                ((data, *_),) = [*packer.add(data, len(records)), *packer.flush()]
            pieces.append(Piece(slot, len(content), len(data), checksum(data), len(records)))
            content += data
        if not content or (operator.inline and len(content) <= spec.inline_bytes_max):
            return Report(pieces, content, note=note, counters=counters)
        try:
            self._drive.put(spec.path, [(0, content)])
        except DiskFull as error:
            return Report(disk_error=str(error))
        return Report(pieces, note=note, counters=counters)

    async def call(self, fold, job, environment):
        """The only call is a bucket's fold. It keeps both sides, so a write that is applied twice shows."""
        await asyncio.sleep(0.4 * self._random.random())
        pairs = (map(record_in, pair) for pair in fold.pairs)
        return [item_of((key, old + new)) for (key, old), (_, new) in pairs]

    async def resolve(self, environment):
        return environment

    def prepare(self, job, environment):
        return True

    def forget(self, job):
        pass
