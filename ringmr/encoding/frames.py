"""Frames: a column of keys and a column of values, encoded together. Results are made of them."""

import io
import pickle
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal, Protocol, Self

import msgpack
import msgspec

from ringmr.errors import BadInput, TooLarge

FRAME_BYTES = 1 << 20
PAIR_BYTES_MAX = 128 << 20  # A larger key and value fail the job.

# A column's first byte says what follows. Any other begins a pickle.
TEXT_MARK = b"\0"  # Strings as UTF-8, each ending in NUL.
NUMBER_MARKS = {("i", 1): b"b", ("i", 2): b"h", ("i", 4): b"i", ("i", 8): b"q", ("f", 8): b"d"}
_MSGPACK_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])

# What all the values of a column are known to have in common.
Shared = Literal["object", "type", "pickled"] | None


class Encodable(Protocol):
    def __len__(self) -> int: ...

    def part(self, start: int, stop: int) -> Self: ...

    def sample_bytes(self) -> int:
        """About how much one pair takes."""

    def encode(self) -> bytes: ...


@dataclass(frozen=True, slots=True)
class Columns:
    keys: list[Any]
    values: list[Any]
    shared: Shared = None

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[list[Any]]:
        return iter((self.keys, self.values))

    def part(self, start: int, stop: int) -> "Columns":
        return Columns(self.keys[start:stop], self.values[start:stop])

    def sample_bytes(self) -> int:
        step = -(-len(self) // 8)
        return len(pickled(self.keys[::step] + self.values[::step])) // len(self.keys[::step])

    def encode(self) -> bytes:
        return msgspec.msgpack.encode((_encode_keys(self.keys), pickled(self.values)))


_decode_frame = msgspec.msgpack.Decoder(tuple[memoryview, memoryview]).decode


class _NotBuiltIn(Exception):
    pass


class _BuiltInPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        raise _NotBuiltIn


NOT_BUILT_IN = _NotBuiltIn, ValueError, RecursionError  # The last two are for a value that holds itself.


def _dumper(file: Any, protocol: int) -> Callable[[Any], None]:
    pickler = _BuiltInPickler(file, protocol)
    pickler.fast = True  # No memo: three times the speed, and equal data gives equal bytes.
    return pickler.dump


def row_pickler(write: Callable[[bytes], None]) -> Callable[[Any], None]:
    """With no memo and no frames, the opcodes of one pickle can stand anywhere in another."""
    return _dumper(SimpleNamespace(write=write), 3)


def pickled(column: list[Any]) -> memoryview:
    buffer = io.BytesIO()
    try:
        _dumper(buffer, 5)(column)
    except NOT_BUILT_IN:
        import cloudpickle

        # A class that the job defines must travel with its instances.
        try:
            return memoryview(cloudpickle.dumps(column, 5))
        except (TypeError, pickle.PicklingError) as error:
            raise BadInput(f"a value cannot be stored: {error}") from None
    return buffer.getbuffer()


def _encode_keys(keys: list[Any]) -> memoryview:
    try:
        return memoryview(msgpack.packb(keys, strict_types=True))
    except (TypeError, OverflowError, UnicodeError):
        return pickled(keys)


def decode_column(data: memoryview) -> list[Any]:
    mark = bytes(data[:1])
    if mark == TEXT_MARK:
        column: list[Any] = str(data[1:], "utf-8").split("\0")
        column.pop()
    elif mark in NUMBER_MARKS.values():
        count = (len(data) - 1) // struct.calcsize(b"<" + mark)
        column = list(struct.unpack_from(b"<%d%s" % (count, mark), data, 1))
    else:
        column = msgpack.unpackb(data) if data[0] in _MSGPACK_ARRAYS else pickle.loads(data)
    return column


def decode(data: bytes | memoryview) -> Columns:
    keys, values = _decode_frame(data)
    return Columns(decode_column(keys), decode_column(values))


def encode_bounded(pairs: Encodable, target: int = FRAME_BYTES) -> Iterator[tuple[bytes, int]]:
    """Frames of about `target` bytes, each with its number of pairs, in order."""
    if len(pairs):
        yield from _in_parts(pairs, target // max(1, pairs.sample_bytes()) if len(pairs) > 1 else 1, target)


def _in_parts(pairs: Encodable, limit: int, target: int) -> Iterator[tuple[bytes, int]]:
    for at in range(0, len(pairs), limit := max(1, limit)):
        part = pairs if len(pairs) <= limit else pairs.part(at, min(at + limit, len(pairs)))
        frame = part.encode()
        if len(frame) > 4 * target and len(part) > 1:  # The sample missed some large values.
            finer = len(part) * target // len(frame)
            del frame
            yield from _in_parts(part, finer, target)
        elif len(frame) > PAIR_BYTES_MAX:
            raise TooLarge(
                f"one key and value take {len(frame) >> 20} MiB; the limit is {PAIR_BYTES_MAX >> 20}"
            )
        else:
            yield frame, len(part)
