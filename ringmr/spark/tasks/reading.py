"""Reading a partition of files, with Hadoop's rules for where its records begin and end."""

import base64
import io
import os
import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import IO, Any, NamedTuple

import msgspec

from ringmr.data.filesystems.compression import COMPRESSIONS, compression_of, decompressed
from ringmr.data.filesystems.files import file_of
from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.filesystems.opening import open_file
from ringmr.errors import AccessDenied, BadInput, FileChanged, JobFailed, NoSuchFile, Unreachable
from ringmr.model.files import Access, FileInfo
from ringmr.urls import is_url

UNSEEN = "a node cannot read an input file: "
_TEXT_AT_A_TIME = 64 << 10
_LINE_END = re.compile(rb"\r\n|\n|\r(?=.)", re.DOTALL)  # A CR that ends what was read may be half of a CRLF.


class FilePart(NamedTuple):
    root: str
    info: FileInfo
    start: int
    stop: int

    @property
    def name(self) -> str:
        location = self.info.location_in(self.root)
        return location if is_url(location) else f"file:{location}"


Runs = Iterator[Sequence[Any]]
Reader = Callable[[OpenFile, FilePart], Runs]


def read_parts(reader: Reader, parts: Sequence[FilePart], access: Access) -> Runs:
    for part in parts:
        with open_file(part.root, part.info, access) as file:
            yield from reader(file, part)


def read_partition(
    reader: Reader, partitions: Sequence[Sequence[FilePart]], variable: str, number: int
) -> Iterator[Any]:
    """Credentials come in the environment `variable`, since a job's code is stored in the clear."""
    secret = os.environ.get(variable)
    access = msgspec.msgpack.decode(base64.b64decode(secret), type=Access) if secret else Access()

    def runs() -> Runs:
        try:
            yield from read_parts(reader, partitions[number], access)
        except (AccessDenied, FileChanged, NoSuchFile, Unreachable) as error:
            raise JobFailed(f"{UNSEEN}{error}") from None

    return chain.from_iterable(runs())


def _content(file: OpenFile, part: FilePart) -> IO[bytes]:
    if extension := compression_of(part.info.path):
        return file_of(decompressed(file.stream(), COMPRESSIONS[extension], file.read_at(0, 16)))
    return file.stream()


def _end_of_line(file: OpenFile, offset: int) -> int:
    """Of the line that has this byte."""
    reach = 4096
    while offset < file.size:
        if found := _LINE_END.search(file.read_at(offset, reach)):
            return offset + found.end()
        if offset + reach >= file.size:
            break
        reach *= 4
    return file.size


def lines(file: OpenFile, part: FilePart) -> Runs:
    """A line that starts exactly where a part ends is still that part's."""
    if (part.start, part.stop) == (0, part.info.size):
        content = _content(file, part)
    else:
        start, stop = part.start and _end_of_line(file, part.start), _end_of_line(file, part.stop)
        content = file.stream(start, stop) if start < stop else io.BytesIO()
    with io.TextIOWrapper(content, "utf-8" if part.start else "utf-8-sig", "replace") as text:
        while chunk := text.read(_TEXT_AT_A_TIME):
            yield (chunk + text.readline()).removesuffix("\n").split("\n")


def pickles(file: OpenFile, part: FilePart) -> Runs:
    if file.read_at(0, 3) == b"SEQ":
        raise BadInput(
            f"{part.name} is a SequenceFile, as Spark's saveAsPickleFile writes; save it here anew"
        )
    return (pickle.loads(base64.b64decode(line)) for run in lines(file, part) for line in run)


def whole_text(as_text: bool, file: OpenFile, part: FilePart) -> Runs:
    with _content(file, part) as content:
        text = content.read().decode(errors="replace")
    yield [(part.name, text) if as_text else (part.name.encode(), text.encode())]


def whole_bytes(file: OpenFile, part: FilePart) -> Runs:
    with file.stream() as content:
        yield [(part.name, content.read())]


def records(length: int, file: OpenFile, part: FilePart) -> Runs:
    with file.stream(part.start, part.stop) as content:
        while data := content.read(length * max(1, _TEXT_AT_A_TIME // length)):
            if len(data) % length:
                raise BadInput(f"{part.name} ends in the middle of a record of {length} bytes")
            yield [data[at : at + length] for at in range(0, len(data), length)]
