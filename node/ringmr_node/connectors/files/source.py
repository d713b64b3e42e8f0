"""Telling a worker which ranges to read, and finding the lines that its failures are about."""

from contextlib import suppress

from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.model.file_inputs import UNCOUNTED, FileRange, FileScan, LineCount, Reading
from ringmr.model.files import Access, FileInfo
from ringmr.model.plan import Plan
from ringmr.model.reports import Failure
from ringmr.model.sources import FileSplit, InputSplit
from ringmr.trust.sealing import Secrets
from ringmr.urls import is_url
from ringmr_node.connectors.files.calls import CountLines
from ringmr_node.engine.connectors import SourceConnector, Staging
from ringmr_node.worker.protocol import TaskSpec, Workers

_COUNTED_FILES_MAX = 256  # So that bad records all over a large file cost one count of it, and not one each.


def scan_of(reading: Reading, ranges: list[FileRange], secrets: Secrets) -> FileScan:
    access = secrets.open(reading.access, Access) if reading.access else Access()
    return FileScan(replace(reading, access=b""), ranges, access)


class FileSource(SourceConnector):
    def __init__(self, workers: Workers, secrets: Secrets) -> None:
        self._workers = workers
        self._secrets = secrets
        self._counts: dict[tuple[str, FileInfo, object], set[LineCount]] = {}

    async def open(self, plan: Plan, split: InputSplit | None, spec: TaskSpec, staging: Staging) -> TaskSpec:
        assert isinstance(split, FileSplit)
        scan = scan_of(plan.readings[split.input], split.ranges, self._secrets)
        return replace(spec, reader=f"{__package__}.scan", scan=scan, offset=split.offset, input=split.input)

    def is_remote(self, plan: Plan, split: InputSplit | None) -> bool:
        assert isinstance(split, FileSplit)
        return is_url(plan.readings[split.input].root)

    async def locate(self, plan: Plan, split: InputSplit | None, failures: list[Failure]) -> list[Failure]:
        assert isinstance(split, FileSplit)
        uncounted: dict[str | None, list[int]] = {}
        for failure in failures:
            if failure.line and failure.line >= UNCOUNTED:
                uncounted.setdefault(failure.file, []).append(failure.line)
        lines: dict[tuple[str | None, int | None], int | None] = {
            (path, line): None for path, numbers in uncounted.items() for line in numbers
        }
        for given in reversed(split.ranges):
            numbers = uncounted.get(given.file.path, [])
            if own := [line for line in numbers if line - UNCOUNTED >= given.start]:
                with suppress(BadInput):  # The failure matters more than its line.
                    found = await self._count(plan.readings[split.input], given, own)
                    lines |= {(given.file.path, line): number for line, number in found.items()}
                    numbers[:] = set(numbers) - found.keys()
        return [replace(each, line=lines.get((each.file, each.line), each.line)) for each in failures]

    async def _count(self, reading: Reading, given: FileRange, uncounted: list[int]) -> dict[int, int]:
        key = given.file.location_in(reading.root), given.file, reading.options.get("format")
        counts = self._counts[key] = self._counts.pop(key, {LineCount()})
        if len(self._counts) > _COUNTED_FILES_MAX:
            del self._counts[next(iter(self._counts))]
        known = max(count for count in counts if count.first <= min(uncounted) - UNCOUNTED)
        scan = scan_of(reading, [given], self._secrets)
        found, count = await self._workers.call(CountLines(scan, uncounted, known))
        if given.file.version:
            counts.add(count)
        return found
