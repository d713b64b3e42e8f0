"""Frames: a column of keys and a column of values, encoded together. Results are made of them."""

import io
import pickle
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import repeat
from operator import is_
from types import FunctionType
from typing import Any, ClassVar, Literal, Protocol, Self, TypeVar

import msgpack
import msgspec

from ringmr.data.encoding.matrices import decode_matrix
from ringmr.data.encoding.row_pickles import Glossary, load_rows
from ringmr.data.encoding.stored_pickles import loads
from ringmr.errors import BadInput, TooLarge

FRAME_BYTES = 1 << 20
PAIR_BYTES_MAX = 128 << 20  # A larger key and value fail the job.
NO_KEY: list[None] = []  # Stored as the key of a record that is not a pair. No real key is a list.

# A column's first byte says what follows. Any other begins a pickle.
TEXT_MARK = b"\0"  # Strings as UTF-8, each ending in NUL.
_ROWS_MARK = b"r"  # The glossary and the rows of a RowPickler.
MATRIX_MARK = b"m"  # Arrays of one shape and type.
_FIELDS_MARK = b"f"  # Tuples or other containers, as a column for each field.
_REPEAT_MARK = b"*"  # A count, and the one value.
NUMBER_MARKS = {("i", 1): b"b", ("i", 2): b"h", ("i", 4): b"i", ("i", 8): b"q", ("f", 8): b"d"}
_MSGPACK_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])

# What all the values of a column are known to have in common. With a Glossary, they are a RowPickler's.
Shared = Literal["object", "type"] | Glossary | None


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
        return pickled_size(self.keys[::step] + self.values[::step]) // len(self.keys[::step])

    def encode(self) -> bytes:
        return msgspec.msgpack.encode((_encode_keys(self.keys), pickled(self.values)))


_decode_frame = msgspec.msgpack.Decoder(tuple[memoryview, memoryview]).decode
_decode_fields = msgspec.msgpack.Decoder(list[memoryview]).decode


# Given a class or a function, what `__reduce__` would give for it, or None to pickle it as usual.
DefinitionReducer = Callable[[Any], tuple[Any, ...] | None]
_definition_reducer: ContextVar[DefinitionReducer | None] = ContextVar("definition_reducer", default=None)


@contextmanager
def reducing_definitions(reducer: DefinitionReducer | None) -> Iterator[None]:
    token = _definition_reducer.set(reducer)
    try:
        yield
    finally:
        _definition_reducer.reset(token)


class _NotBuiltIn(Exception):
    pass


class _BuiltInPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        raise _NotBuiltIn


def pickled(column: list[Any]) -> memoryview:
    return _dumped(column, io.BytesIO).getbuffer()


class _Meter:
    size = 0

    def write(self, data: Any) -> None:
        self.size += memoryview(data).nbytes


_File = TypeVar("_File", io.BytesIO, _Meter)


def pickled_size(column: list[Any]) -> int:
    """Holds no copy, since each value may be large."""
    return _dumped(column, _Meter).size


def _dumped(column: list[Any], new_file: Callable[[], _File]) -> _File:
    pickler = _BuiltInPickler(file := new_file(), 5)
    pickler.fast = True  # No memo: three times the speed, and equal data gives equal bytes.
    with suppress(_NotBuiltIn, ValueError, RecursionError):
        pickler.dump(column)
        return file
    del pickler
    _dump_with_classes(column, file := new_file())
    return file


def _dump_with_classes(column: list[Any], file: io.BytesIO | _Meter) -> None:
    """A class that the job defines must travel with its instances."""
    import cloudpickle

    reduce = _definition_reducer.get()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        # Looking in its ChainMap costs more than pickling a date does.
        dispatch_table: ClassVar = dict(cloudpickle.Pickler.dispatch_table)

        if reduce:

            def reducer_override(self, value: object) -> Any:
                reduced = reduce(value) if isinstance(value, type | FunctionType) else None
                return reduced or super().reducer_override(value)

    try:
        Pickler(file, 5).dump(column)
    except (TypeError, pickle.PicklingError) as error:
        raise BadInput(f"a value cannot be stored: {error}") from None


def rows_column(rows: bytes | bytearray | memoryview, glossary: Glossary) -> bytes:
    return _ROWS_MARK + msgspec.msgpack.encode((pickled(list(glossary)), rows))


def fields_column(container: type, names: tuple[Any, ...], fields: list[bytes | memoryview]) -> bytes:
    return _FIELDS_MARK + msgspec.msgpack.encode([pickled([container, names]), *fields])


def from_fields(container: type, names: tuple[Any, ...], fields: list[list[Any]]) -> list[Any]:
    """A container for each row. Only a dict has `names`."""
    if container is not dict:
        rows = zip(*fields, strict=True)
        return list(rows if container is tuple else map(container, rows))
    # Filling copies of one dict a field at a time is quicker than making each of its pairs.
    dicts = list(map(dict.copy, repeat(dict.fromkeys(names), len(fields[0]))))
    for name, values in zip(names, fields, strict=True):
        for each, value in zip(dicts, values, strict=True):
            each[name] = value
    return dicts


def objects_column(items: list[Any]) -> bytes | memoryview:
    if (items[0] is None or items[0] is NO_KEY) and all(map(is_, items, repeat(items[0]))):
        return _REPEAT_MARK + len(items).to_bytes(4) + pickled(items[:1])
    return pickled(items)


def _encode_keys(keys: list[Any]) -> memoryview:
    try:
        return memoryview(msgpack.packb(keys, strict_types=True))
    except (TypeError, OverflowError, UnicodeError):
        return pickled(keys)


def decode_texts(data: bytes | bytearray | memoryview) -> list[str]:
    texts = str(data, "utf-8").split("\0")
    texts.pop()
    return texts


def decode_column(data: memoryview) -> list[Any]:
    mark = bytes(data[:1])
    if mark == TEXT_MARK:
        column: list[Any] = decode_texts(data[1:])
    elif mark == _ROWS_MARK:
        glossary, rows = _decode_frame(data[1:])
        column = load_rows(rows, tuple(loads(glossary)))
    elif mark == MATRIX_MARK:
        column = list(decode_matrix(data[1:]))
    elif mark == _FIELDS_MARK:
        (container, names), *fields = map(decode_column, _decode_fields(data[1:]))
        column = from_fields(container, names, fields)
    elif mark == _REPEAT_MARK:
        column = loads(data[5:]) * int.from_bytes(data[1:5])
    elif mark in NUMBER_MARKS.values():
        count = (len(data) - 1) // struct.calcsize(b"<" + mark)
        column = list(struct.unpack_from(b"<%d%s" % (count, mark), data, 1))
    else:
        column = msgpack.unpackb(data) if data[0] in _MSGPACK_ARRAYS else loads(data)
    return column


def decode(data: bytes | memoryview) -> Columns:
    keys, values = _decode_frame(data)
    return Columns(decode_column(keys), decode_column(values))


def stored_texts(data: bytes | memoryview) -> tuple[bytes, bytes] | None:
    """The keys and the values, if both are stored as UTF-8 with a NUL after each."""
    keys, values = _decode_frame(data)
    return (bytes(keys[1:]), bytes(values[1:])) if keys[:1] == values[:1] == TEXT_MARK else None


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
