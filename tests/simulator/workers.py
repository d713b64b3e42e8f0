"""A toy runtime that takes simulated time. A record is a key with a list of numbers, and a number is
never made or dropped, so any result shows what was lost or doubled."""

import asyncio
from dataclasses import dataclass
from math import inf

from msgspec import Struct, msgpack

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import DiskFull
from ringmr.model.plan import RANKS
from ringmr.model.reports import Failure
from ringmr_node.worker.protocol import Crashed, Damaged, Piece, Report

Record = tuple[int, list[int]]
decode = msgpack.Decoder(list[Record]).decode
_RESULT_BLOCK_RECORDS = 8


class Operator(Struct, frozen=True):
    keys: int  # A record's new key is its least number modulo this. With 0 it keeps its key.
    seconds: float = 0.0  # For each record.
    random: bool = False  # Its new key is a random one instead.
    inline: bool = False  # Whether small output travels in the receipt.
    raises_on: int | None = None
    crashes_on: int | None = None
    stage: int = 0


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
        self.slowness = 1.0
        self.crashes = 0  # So many tasks are yet to lose their worker.
        self._process, self._drive, self._random, self._executions = process, drive, random, executions

    def _read(self, extents):
        records = []
        for extent in extents:
            if not extent.path:  # Outside the task's range.
                records += [None] * extent.records
                continue
            data = extent.inline or self._drive.get(extent.path, extent.offset, extent.size)
            if checksum(data) != extent.checksum:
                raise Damaged(extent)
            records += decode(data)
        return records

    def _input(self, spec):
        """The records of the whole unit or slot, and what a range's ends are fractions of."""
        if spec.blocks:
            records = self._read(spec.blocks)
            return records, len(records)
        groups = {}
        for key, numbers in self._read(extent for shuffle in spec.shuffles for extent in shuffle):
            groups.setdefault(key, []).extend(numbers)
        return sorted(groups.items()), RANKS

    async def run(self, spec, on_split):
        operator = msgpack.decode(spec.operators[0].payload, type=Operator)
        await asyncio.sleep(0.001)
        try:
            records, span = self._input(spec)
            shared = self._read(extent for broadcast in spec.broadcasts for extent in broadcast)
        except Damaged as damaged:
            return Report(damaged=damaged.args[0])
        execution = Execution(self._process, spec.start, spec.stop)
        self._executions[spec.job, spec.operators[0].payload, spec.unit].append(execution)
        start, stop = (-(-end * len(records) // span) for end in (spec.start, spec.stop))
        each = operator.seconds * self.slowness * self._random.uniform(0.8, 1.2)
        await asyncio.sleep(each)
        if spec.slice_seconds and (left := stop - start - 1) * each > spec.slice_seconds:
            parts = min(spec.split_max, left, int(left * each / spec.slice_seconds) + 1)
            cuts = [(start + 1 + left * part // parts) * span // len(records) for part in range(parts)]
            execution.stop, stop = cuts[0], start + 1
            on_split(cuts)
        await asyncio.sleep(each * (stop - start - 1))
        numbers = [number for _, numbers in records[start:stop] for number in numbers]
        if operator.raises_on in numbers:
            return Report(failure=Failure("the job's code raised", record=operator.raises_on))
        if operator.crashes_on in numbers:
            raise Crashed(Failure("the worker died", record=operator.crashes_on if spec.careful else None), 1)
        if self.crashes:
            self.crashes -= 1
            raise Crashed(Failure("the worker was killed"), 1)
        output = [(self._key(operator, record, shared), record[1]) for record in records[start:stop]]
        report = self._write(spec, operator, output, {"numbers": len(numbers)} if not spec.slots else {})
        if not report.disk_error:
            execution.ended = asyncio.get_running_loop().time()
        return report

    def _key(self, operator, record, shared):
        if shared:
            return sum(key for key, _ in shared)
        if not operator.keys:
            return record[0]
        return self._random.randrange(operator.keys) if operator.random else min(record[1]) % operator.keys

    def _write(self, spec, operator, output, counters):
        parts = {}
        for at, record in enumerate(output):
            part = record[0] % spec.slots if spec.slots else at // _RESULT_BLOCK_RECORDS
            parts.setdefault(part, []).append(record)
        content, pieces = b"", []
        for part, records in sorted(parts.items()):
            data = msgpack.encode(records)
            pieces.append(
                Piece(part * bool(spec.slots), len(content), len(data), checksum(data), len(records))
            )
            content += data
        if not content or (operator.inline and len(content) <= spec.inline_bytes_max):
            return Report(pieces, content, counters=counters)
        try:
            self._drive.put(spec.path, [(0, content)])
        except DiskFull as error:
            return Report(disk_error=str(error))
        return Report(pieces, counters=counters)

    async def resolve(self, environment):
        return environment

    def prepare(self, job, environment):
        return True

    def forget(self, job):
        pass
