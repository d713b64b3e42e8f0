"""Reading files in this process, as an upload cuts them and as tasks read them in place."""

from ringmr.data.filesystems.access import access_for
from ringmr.data.formats.block_reader import EVERY, span_reader, strictly
from ringmr.data.formats.cutting import FileCut
from ringmr.data.formats.delimited.ranges import conclude
from ringmr.data.formats.export import all_pairs
from ringmr.data.formats.file_sets import file_set_of
from ringmr.data.formats.in_place import RangeReader
from ringmr.data.formats.snapshots.resolving import find_input, list_input
from ringmr.model.file_inputs import FileScan
from ringmr_node.connectors.files.calls import Inspect


def uploaded(path, **options):
    blocks = [packed.data for packed in FileCut(find_input(path, options), options)]
    return [value for _, value in all_pairs(blocks)]


def _cut(ranges, size):
    cut = (each.cut(list(range(size, each.stop, size))) if each.may_cut else [each] for each in ranges)
    return [part for parts in cut for part in parts]


def in_ranges(path, size, **options):
    """Each file that can be divided is read in ranges of `size` bytes."""
    paths, access = access_for(path)
    files = file_set_of(list_input(paths, access, options), options)
    if "csv" in files.pending:
        inspected = FileScan(files.reading, _cut(files.ranges, size), access)
        files = conclude(files, inspected, Inspect(f"{conclude.__module__}:inspect", inspected).run())
    values = []
    for placed in RangeReader(FileScan(files.reading, _cut(files.ranges, size), access), 0, lambda: EVERY):
        for batch in strictly(span_reader(placed.encoding)(placed.span, placed.content, 0, EVERY)):
            values += batch.values
    return values


def both_ways(path, **options):
    values = uploaded(path, **options)
    assert repr(in_ranges(path, 700, **options)) == repr(values)
    return values
