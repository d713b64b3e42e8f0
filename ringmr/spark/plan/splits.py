"""How Hadoop's input formats divide files among partitions. Pure."""

import math
from collections.abc import Iterator, Sequence

from ringmr.data.filesystems.compression import compression_of
from ringmr.spark.tasks.reading import FilePart

Partitions = list[list[FilePart]]

_BLOCK_BYTES = 32 << 20  # What Hadoop reports for a local disk and for S3.
_SLOP = 1.1  # A file's last part may be so much larger than the others.
_OPENING_BYTES = 4 << 20  # What Spark adds to the size of each binary file.
_GROUP_BYTES_MAX = 128 << 20


def _parts(file: FilePart, size: int) -> Iterator[list[FilePart]]:
    start = 0
    while (file.stop - start) / size > _SLOP:
        yield [file._replace(start=start, stop=start + size)]
        start += size
    if start < file.stop:  # Spark leaves out empty files.
        yield [file._replace(start=start)]


def of_lines(least: int, files: Sequence[FilePart]) -> Partitions:
    size, partitions = max(1, min(sum(file.stop for file in files) // least, _BLOCK_BYTES)), Partitions()
    for file in files:
        if not file.info.has_ranges or (file.stop and compression_of(file.info.path)):
            partitions.append([file])
        else:
            partitions += _parts(file, size)
    return partitions


def of_records(length: int, files: Sequence[FilePart]) -> Partitions:
    return [part for file in files for part in _parts(file, max(1, _BLOCK_BYTES // length) * length)]


def _groups(files: Sequence[FilePart], size: int) -> Partitions:
    groups, held = Partitions(), math.inf
    for file in files:
        if held >= size:
            groups.append([])
            held = 0
        groups[-1].append(file)
        held += file.stop
    return groups


def of_whole_texts(least: int, files: Sequence[FilePart]) -> Partitions:
    return _groups(files, max(1, math.ceil(sum(file.stop for file in files) / least)))


def of_whole_binaries(least: int, files: Sequence[FilePart]) -> Partitions:
    share = sum(file.stop + _OPENING_BYTES for file in files) // least
    return _groups(files, min(_GROUP_BYTES_MAX, max(_OPENING_BYTES, share)))
