"""What a reader yields."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ringmr.errors import JobFailed

BATCH_BYTES = 64 << 10  # Small enough to stay in the processor's cache.


class Batch(NamedTuple):
    """Records that follow one another. `position` counts from the start of what is being read."""

    position: int
    keys: Iterable[Any]
    values: list[Any]
    path: str | None = None
    line: int = 0
    bad: JobFailed | None = None  # In place of values: why the one record here cannot be read.
    stride: int = 1  # From one record's position to the next one's. In files, positions do not count records,
    number: int | None = None  # and this does.


def bad_record(position: int, path: str, line: int, problem: str, record: bytes) -> Batch:
    text = record.decode(errors="backslashreplace").rstrip("\r\n")
    return Batch(position, (), [], path, line, JobFailed(problem, file=path, line=line, record=text))


def not_utf8(error: UnicodeDecodeError) -> str:
    return f"the input is not valid UTF-8 (byte 0x{error.object[error.start]:02x}); name its --encoding"
