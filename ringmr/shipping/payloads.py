"""The content of an attachment: as a client reads it for the upload, and as a worker maps it.

A pickle's content is its out-of-band buffers, then the pickle itself, and last the sizes of all those.
"""

import mmap
import os
import pickle
import struct
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import IO, Any

from xxhash import xxh3_128

from ringmr.data.encoding.blocks import BLOCK_BYTES, Bytes
from ringmr.errors import BadInput
from ringmr.model.attachments import FOLDER_VARIABLE

_ALIGNMENT = 64  # As Arrow and vector instructions want their buffers.
_MAP_NORESERVE = 0x4000  # Or Linux refuses a writable mapping that is larger than its memory.
_SIZE = struct.Struct("<Q")


class Payload:
    """Content that can be read again and again, and is never whole in memory."""

    def __init__(self, label: str, parts: Callable[[], Iterator[Bytes]]) -> None:
        self.label = label
        self._parts = parts

    @cached_property
    def digest(self) -> str:
        hasher = xxh3_128()
        for part in self._parts():
            hasher.update(part)
        return hasher.hexdigest()

    def blocks(self) -> Iterator[bytes]:
        hasher, block = xxh3_128(), bytearray()
        for data in self._parts():
            part = memoryview(data)
            while part:
                room = BLOCK_BYTES - len(block)
                block += part[:room]
                part = part[room:]
                if len(block) == BLOCK_BYTES:
                    hasher.update(block)
                    yield bytes(block)
                    block.clear()
        hasher.update(block)
        if hasher.hexdigest() != self.digest:
            raise BadInput(f"{self.label} changed while it was being sent")
        if block:
            yield bytes(block)


def read_through(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    while data := file.read(BLOCK_BYTES):
        yield data


def pickle_parts(file: IO[bytes], buffers: list[pickle.PickleBuffer]) -> Iterator[Bytes]:
    sizes = []
    for buffer in buffers:
        sizes.append(len(raw := buffer.raw()))
        yield raw
        yield bytes(-len(raw) % _ALIGNMENT)
    yield from read_through(file)
    yield b"".join(map(_SIZE.pack, [*sizes, len(sizes)]))


def path_of(digest: str) -> str:
    """Of an attachment's file, in a process that runs a job which names it."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if not (folder and os.path.exists(path := os.path.join(folder, digest))):
        raise BadInput(
            "the data is not here: a broadcast can be read only by its own client, and by a job whose "
            "functions refer to it"
        )
    return path


def unpickled(digest: str, unpickler: type[pickle.Unpickler] = pickle.Unpickler) -> Any:
    """Its arrays lie in the file's pages, which all workers share until one writes to its own view."""
    with open(path_of(digest), "rb") as file:
        view = memoryview(mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | _MAP_NORESERVE))
        (count,) = _SIZE.unpack(view[-_SIZE.size :])
        buffers, start = [], 0
        for (size,) in _SIZE.iter_unpack(view[-_SIZE.size * (count + 1) : -_SIZE.size]):
            buffers.append(view[start : start + size])
            start += size + -size % _ALIGNMENT
        file.seek(start)
        return unpickler(file, buffers=buffers).load()
