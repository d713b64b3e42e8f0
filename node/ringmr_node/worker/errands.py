"""Errands for the HTTP routes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import msgspec

from ringmr.disk import check_room
from ringmr.encoding.blocks import Bytes, Span
from ringmr.errors import BadInput, DiskFull, JobFailed, RingError
from ringmr.formats.cutting import FileCut
from ringmr.formats.export import Style, contents_of
from ringmr.formats.options import ReadOptions
from ringmr.formats.schema import Schema
from ringmr.formats.sources import Source
from ringmr.formats.writing import parts_of, write
from ringmr.plan import Environment
from ringmr.protocol.limits import check_expansion
from ringmr.protocol.manifest import Bounds, Manifest, StoredFile
from ringmr.protocol.submission import Code, Shape
from ringmr_node.worker.orders import Errand


class Examine(Errand[Environment], frozen=True):
    """Learn from a job file's text what its processes need."""

    doing = "reading the job"
    code: bytes

    def run(self) -> Environment:
        from ringmr.compute.shipping.code import environment_of

        return environment_of(msgspec.msgpack.decode(self.code, type=Code))


class Inspect(Errand[Shape], frozen=True):
    """Load a job's code, to refuse it early if it is wrong and to learn which stages it needs."""

    doing = "loading the job"
    code: bytes

    def run(self) -> Shape:
        from ringmr.compute.failures import describe
        from ringmr.compute.shipping.code import LoadedCode
        from ringmr.context import job_context

        code = LoadedCode(msgspec.msgpack.decode(self.code, type=Code))
        try:
            with job_context(code.params), code.active():
                return code.load().shape
        except BadInput:
            raise
        except (Exception, SystemExit) as error:
            message, traceback = describe(error)
            raise BadInput(f"loading the job failed: {message}\n{traceback}".strip()) from None


def spool(file: IO[bytes], data: Bytes) -> None:
    """Write to a file that passes between the node and a worker."""
    try:
        check_room(os.path.dirname(file.name), len(data))
        file.write(data)
    except OSError as error:
        raise DiskFull(f"the node has no room for a temporary copy: {error.strerror}") from None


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


class Render(Errand[list[tuple[Span, bytes]]], frozen=True):
    """A block's spans as lines."""

    block: bytes
    style: Style

    def run(self) -> list[tuple[Span, bytes]]:
        with refusing_bad_data():
            return [(span, bytes(content)) for span, content in contents_of(self.block, self.style)]


class Convert(Errand[None], frozen=True):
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


class CutFile(Errand[CutReport], frozen=True):
    """Cut a copy of an upload, and write the blocks one after another into a file."""

    seconds = None  # It grows with the file.
    copy: str
    path: str
    options: ReadOptions
    schema: Schema  # Of the dataset that is appended to.
    blocks: str
    sent: int  # The bytes that it took on the wire.

    def run(self) -> CutReport:
        size, check_size = os.path.getsize(self.copy), partial(check_expansion, self.sent)
        source = Source(self.path, size, lambda: open(self.copy, "rb"), check_size=check_size)  # noqa: SIM115
        cut, blocks = FileCut([source], self.options, Manifest("", schema=self.schema)), []
        with open(self.blocks, "wb") as file:
            for packed in cut:
                spool(file, packed.data)
                blocks.append((len(packed.data), packed.records, packed.bounds))
        return CutReport(cut.format, cut.files, cut.schema, blocks)
