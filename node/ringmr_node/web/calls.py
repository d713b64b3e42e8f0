"""Worker calls for the HTTP routes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import msgspec

from ringmr.data.encoding.blocks import Bytes, Span
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.formats.cutting import FileCut
from ringmr.data.formats.export import Style, contents_of
from ringmr.data.formats.options import ReadOptions
from ringmr.data.formats.writing import parts_of, write
from ringmr.disk import check_free_space
from ringmr.errors import BadInput, DiskFull, JobFailed, RingError
from ringmr.model.dataset_files import Present
from ringmr.model.limits import check_expansion
from ringmr.model.manifest import Bounds, StoredFile
from ringmr.model.schema import Schema
from ringmr_node.worker.protocol import WorkerCall


def spool(file: IO[bytes], data: Bytes) -> None:
    """Write to a file that passes between the node and a worker."""
    try:
        check_free_space(os.path.dirname(file.name), len(data))
        file.write(data)
    except OSError as error:
        raise DiskFull(f"the node has no space for a temporary copy: {error.strerror}") from None


@contextmanager
def refusing_bad_data() -> Iterator[None]:
    try:
        yield
    except JobFailed as error:
        raise BadInput(str(error)) from None
    except (RingError, OSError):
        raise
    except Exception as error:  # Clients make blocks, and unpickling or Arrow may raise anything.
        raise BadInput(f"the data cannot be decoded: {error!r:.300}") from None


class Render(WorkerCall[list[tuple[Span, bytes]]], frozen=True):
    """A block's spans as lines."""

    block: bytes
    style: Style

    def run(self) -> list[tuple[Span, bytes]]:
        with refusing_bad_data():
            return [(span, bytes(content)) for span, content in contents_of(self.block, self.style)]


class Convert(WorkerCall[None], frozen=True):
    """Write the blocks that follow one another in one file as another file."""

    seconds = None  # It grows with the file.
    blocks: str
    sizes: list[int]
    converted: str
    format: str
    schema: Schema | None

    def run(self) -> None:
        with refusing_bad_data(), open(self.blocks, "rb") as blocks, open(self.converted, "wb") as file:
            write(parts_of(map(blocks.read, self.sizes)), file, self.format, self.schema)


class CutReport(msgspec.Struct, frozen=True):
    format: str
    files: list[StoredFile]
    schema: Schema
    blocks: list[tuple[int, int, Bounds | None]]  # Each one's size, records and bounds.


class CutFile(WorkerCall[CutReport], frozen=True):
    """Cut a copy of an upload, and write the blocks one after another into a file."""

    seconds = None  # It grows with the file.
    copy: str
    path: str
    options: ReadOptions
    present: Present | None  # The dataset that is appended to.
    blocks: str
    sent: int  # The bytes that it took on the wire.

    def run(self) -> CutReport:
        size, check_size = os.path.getsize(self.copy), partial(check_expansion, self.sent)
        source = SourceFile(self.path, size, lambda: open(self.copy, "rb"), check_size=check_size)  # noqa: SIM115
        cut, blocks = FileCut([source], self.options, self.present), []
        with open(self.blocks, "wb") as file:
            for packed in cut:
                spool(file, packed.data)
                blocks.append((len(packed.data), packed.records, packed.bounds))
        return CutReport(cut.format, cut.files, cut.schema, blocks)
