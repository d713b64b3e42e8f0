"""Reading files before a job on them can be planned: in one worker call, or else in a subjob's tasks."""

import asyncio
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import RingError
from ringmr.model.file_inputs import FileRange, FileScan, FileSet, Reading
from ringmr.model.graph import Environment, Graph, Sink, Source, Splitting, Transform
from ringmr.model.plan import JobSpec
from ringmr.model.sources import JobInput
from ringmr.trust.sealing import Secrets
from ringmr_node.cluster.tasks import all_of
from ringmr_node.connectors.files.calls import Inspect
from ringmr_node.connectors.files.findings import FindingCache, Findings
from ringmr_node.connectors.files.source import scan_of
from ringmr_node.engine.planning import Planning, Subjob
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

_CALL_BYTES_MAX = 4 << 20  # To read more, a subjob is quicker.
_GLANCE_BYTES = 64 << 10  # What looking at a file's head or footer counts as.
_KEYS_AT_A_TIME = 5000  # Then the node's loop gets a turn.

T = TypeVar("T")


class NeedsSubjob(Exception):
    """The work is too much for a request, so the job must be stored first."""


@dataclass(slots=True)
class Inspector:
    """Inspects one input of a job. Each call has a subjob of its own, named by its place in their order.

    While a subjob runs, the call raises, and planning begins again when it ends. So make the same calls in
    the same order each time.
    """

    workers: Workers
    _secrets: Secrets
    _store: Store
    _planning: Planning
    _cache: FindingCache
    _job: JobSpec | None  # With None, the job is not stored yet.
    _input: int
    _round: int

    def scan(self, reading: Reading, ranges: list[FileRange]) -> FileScan:
        """For a worker call that opens files."""
        return scan_of(reading, ranges, self._secrets)

    async def findings(
        self, function: str, reading: Reading, ranges: list[FileRange], *, reads_all: bool = True
    ) -> list[bytes]:
        """What `module:function(OpenFile, FileRange, Reading)` gives for each range."""
        self._round += 1
        keys = await self._keys(function, reading, ranges)
        found = await self._cache.recall(keys)
        missing = {key: given for key, given in zip(keys, ranges, strict=True) if key not in found}
        new: Findings = {}
        is_small = (
            sum(each.cost if reads_all else _GLANCE_BYTES for each in missing.values()) <= _CALL_BYTES_MAX
        )
        if is_small and missing:
            try:
                call = Inspect(function, self.scan(reading, list(missing.values())))
                new.update(zip(missing, await self.workers.call(call), strict=True))
            except RingError as error:
                if type(error) is not RingError:  # Otherwise a record is bad, and only a task says which.
                    raise
        if missing and not new:
            whole = [replace(given, may_cut=False) for given in missing.values()]
            splitting = Splitting("blocks") if reads_all else Splitting("blocks", bytes_max=1 << 62)
            for findings in await self._run(function, FileSet(reading, whole), splitting, Findings):
                new |= findings
        # Another node may have started the subjob, and have remembered more than this one.
        if left := [key for key in missing if key not in new]:
            call = Inspect(function, self.scan(reading, [missing[key] for key in left]))
            new.update(zip(left, await self.workers.call(call), strict=True))
        self._cache.remember({key: new[key] for key, given in missing.items() if given.file.version})
        found |= new
        return [found[key] for key in keys]

    async def _keys(self, function: str, reading: Reading, ranges: list[FileRange]) -> list[int]:
        keys: list[int] = []
        for at in range(0, len(ranges), _KEYS_AT_A_TIME):
            await asyncio.sleep(0)
            keys += keys_of(function, self.scan(reading, ranges[at : at + _KEYS_AT_A_TIME]))
        return keys

    async def listed(self, files: FileSet) -> FileSet:
        self._round += 1
        (found,) = await self._run("", files, Splitting("blocks"), FileSet)
        return found

    async def _run(self, function: str, files: FileSet, splitting: Splitting, kind: type[T]) -> list[T]:
        if self._job is None:
            raise NeedsSubjob
        graph = Graph(runtime=f"{__package__}.inspecting", environment=Environment(shared=True))
        source, name = graph.add(Source((0,), splitting)), "inspect" if function else "list"
        graph.add(Sink((graph.add(Transform((source,), _encode((function, files.unlisted)), name)),), name))
        given = JobInput("files", files=replace(files, unlisted=[], pending=[]))
        subjob = Subjob(f"{name} files", graph, given)
        results = await self._planning.results_of(self._job, {self._input: subjob}, self._round)
        blocks = await all_of(map(self._store.blocks.load, results[self._input].blocks))
        return [msgspec.msgpack.decode(block, type=kind) for block in blocks]


def _encode(value: Any) -> bytes:
    return msgspec.msgpack.encode(value, order="deterministic")


def keys_of(function: str, scan: FileScan) -> list[int]:
    """They cover all that a finding can depend on."""
    reading, root = scan.reading, scan.reading.root
    shared = checksum(_encode((function, replace(reading, root=""), scan.access.endpoint)))
    return [
        checksum(msgspec.msgpack.encode((each.file.location_in(root), each.file, *_bounds(each))), shared)
        for each in scan.ranges
    ]


def _bounds(given: FileRange) -> tuple[int, int, bytes]:
    return given.start, given.stop, given.notes
