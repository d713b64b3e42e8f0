"""What planning does before a job reads files, under the names by which a FileSet asks for it."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from ringmr.model.file_inputs import FileRange, FileSet
from ringmr_node.connectors.files.inspections import Inspector

LIST = "list"
COUNT = "count"
_COUNTED_BYTES = 4 << 20  # Of a range, which is read from its start to number its records.
_COUNTED_RANGES_MAX = 1024  # Of one file.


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


def _evenly_cut(given: FileRange) -> list[FileRange]:
    """By the file alone, so that the counts serve any later job."""
    if not given.may_cut or given.size <= _COUNTED_BYTES:
        return [given]
    step = max(_COUNTED_BYTES, given.size // _COUNTED_RANGES_MAX)
    return given.cut(list(range(given.start + step, given.stop, step)))


# A step gets the files with itself first among those that are pending, and leaves it there.
STEPS: dict[str, Callable[[FileSet, Inspector], Awaitable[FileSet]]] = {LIST: _listed, COUNT: _counted}
