"""What planning does before a job reads files, under the names by which a FileSet asks for it."""

from collections.abc import Awaitable, Callable

import msgspec
from msgspec.structs import replace

from ringmr.data.formats.file_sets import CHECK_COLUMNS
from ringmr.data.formats.options import format_of
from ringmr.data.formats.registry import FORMATS
from ringmr.data.formats.selection import selection_in
from ringmr.model.file_inputs import FileRange, FileSet, Reading
from ringmr_node.connectors.files.calls import ConcludeCsv
from ringmr_node.connectors.files.inspections import Inspector

LIST = "list"
COUNT = "count"
_COUNTED_BYTES = 4 << 20  # Of a range, which is read from its start to number its records.
_COUNTED_RANGES_MAX = 1024  # Of one file.
CSV_SCAN_BYTES = 8 << 20  # Of a range whose types are found by itself. Each also reads the file's head.


async def _listed(files: FileSet, inspector: Inspector) -> FileSet:
    return with_listing(files, await inspector.listed(files))


def with_listing(files: FileSet, listed: FileSet) -> FileSet:
    reading = replace(listed.reading, access=files.reading.access)
    return replace(listed, reading=reading, pending=[LIST, *listed.pending, *files.pending[1:]])


async def _counted(files: FileSet, inspector: Inspector) -> FileSet:
    """For a transform that tells records apart by their places in the input."""
    ranges = [each for given in files.ranges for each in _evenly_cut(given)]
    uncounted = [given for given in ranges if given.records is None]
    counts = iter(await inspector.findings(f"{__package__}.inspecting:count", files.reading, uncounted))
    ranges = [
        replace(given, may_cut=False, records=int(next(counts))) if given.records is None else given
        for given in ranges
    ]
    return replace(files, ranges=ranges)


def _evenly_cut(given: FileRange, size: int = _COUNTED_BYTES) -> list[FileRange]:
    """By the file alone, so that the findings serve any later job."""
    if not given.may_cut or given.size <= size:
        return [given]
    step = max(size, given.size // _COUNTED_RANGES_MAX)
    return given.cut(list(range(given.start + step, given.stop, step)))


def _is_csv(given: FileRange, reading: Reading) -> bool:
    return FORMATS[format_of(given.file.path, reading.options.get("format"))].encoding == "csv"


async def _with_csv_types(files: FileSet, inspector: Inspector) -> FileSet:
    # What is found depends on neither the folders nor the choice of columns, so other jobs can use it.
    options = {
        name: each for name, each in files.reading.options.items() if name not in ("columns", "with_path")
    }
    reading = replace(files.reading, options=options, partitions={})
    own = (given for given in files.ranges if _is_csv(given, reading))
    ranges = [each for given in own for each in _evenly_cut(given, CSV_SCAN_BYTES)]
    findings = await inspector.findings("ringmr.data.formats.delimited.ranges:inspect", reading, ranges)
    return await inspector.workers.call(ConcludeCsv(files, inspector.scan(reading, ranges), findings))


async def _with_columns_checked(files: FileSet, inspector: Inspector) -> FileSet:
    """The first file mostly has them all."""
    selection, function = selection_in(files.reading), "ringmr.data.formats.column_names:inspect"
    for ranges in files.ranges[:1], files.ranges[1:]:
        wanted = ranges if selection.unseen else []
        for finding in dict.fromkeys(
            await inspector.findings(function, files.reading, wanted, reads_all=False)
        ):
            if (names := msgspec.msgpack.decode(finding)) is None:
                return files
            selection.choose(names)
    if selection.seen:
        selection.check()
    return files


# A step gets the files with itself first among those that are pending, and leaves it there.
STEPS: dict[str, Callable[[FileSet, Inspector], Awaitable[FileSet]]] = {
    LIST: _listed,
    COUNT: _counted,
    "csv": _with_csv_types,
    CHECK_COLUMNS: _with_columns_checked,
}
