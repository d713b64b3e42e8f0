"""Pickling values one by one so that they can be reordered as bytes, and loaded together as one list.

With no memo and no frames, the opcodes of one pickle can stand anywhere in another. Classes and the names
of fields are numbers, which are put in the unpickler's memo before the rows.
"""

import copyreg
import io
import pickle
from collections.abc import Callable
from dataclasses import is_dataclass
from datetime import datetime, time, timezone
from enum import Enum
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from ringmr.data.encoding.values import ATOMS, form_of

Glossary = tuple[type | str, ...]  # What the numbers stand for. It only grows.

HEAD_BYTES, TAIL_BYTES = 2, 1  # Of a pickle, around its row: the protocol, and STOP.
_PROTOCOL = 3  # The last with no frames.
_BUILT_INS = set, frozenset, getattr  # They have the first numbers.
_GLOSSARY_MAX = 250  # A number is one byte.


def _is_value(kind: type) -> bool:
    """Whether it is made to be copied, so that it matters not if two references become two objects."""
    is_record = is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    return is_record or kind in ATOMS or kind in (timezone, UUID) or issubclass(kind, Enum)


def _names_in(value: Any) -> list[str]:
    if type(value) is tuple:
        value = next((field for field in value if type(field) is dict), None)
    fields = value if type(value) is dict else getattr(value, "__dict__", ()) if is_dataclass(value) else ()
    return [name for name in fields if type(name) is str] if 1 < len(fields) < _GLOSSARY_MAX // 2 else []


class RowPickler(pickle.Pickler):
    """`dump` raises for a value that cannot be a row. It writes once, unless the value has a long string."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        super().__init__(SimpleNamespace(write=write), _PROTOCOL)
        self.fast = True
        self.glossary: Glossary = ()
        self._classes: set[type] = set()
        self._plain_dataclasses: set[type] = set()
        self._names: list[str] = []
        self._extend()

    def _extend(self, *more: type | str) -> None:
        if len(self.glossary) + len(more) > _GLOSSARY_MAX:
            raise pickle.PicklingError
        self.glossary += more
        self.memo = {id(each): (number, each) for number, each in enumerate(_BUILT_INS + self.glossary)}

    def reducer_override(self, value: object) -> Any:
        if (kind := type(value)) not in self._classes:
            if not _is_value(kind):
                raise pickle.PicklingError
            self._extend(kind)
            self._classes.add(kind)
            if form_of(kind) == "dataclass" and not hasattr(kind, "__slots__"):
                self._plain_dataclasses.add(kind)
        if kind in self._plain_dataclasses:  # What `object.__reduce_ex__` gives, in half the time.
            return copyreg.__newobj__, (kind,), value.__dict__  # type: ignore[attr-defined]
        # Told of an early protocol, these would drop their `fold`.
        return value.__reduce_ex__(5) if kind is datetime or kind is time else NotImplemented

    def study(self, value: Any) -> None:
        """If two values in a row have the same names, they are records, and the rest will have them too."""
        if len(self._classes) == len(self.glossary) < _GLOSSARY_MAX // 2:
            if (names := _names_in(value)) and names == self._names:
                self._extend(*names)
            self._names = names


class _Unpickler(pickle.Unpickler):
    def __init__(self, parts: list[Any], glossary: Glossary) -> None:
        self._known = _BUILT_INS + glossary
        # Push the number, load what it stands for, put that in the memo, pop it.
        start = (b"K%cQq%c0" % (number, number) for number in range(len(self._known)))
        data = b"".join([pickle.PROTO, bytes([_PROTOCOL]), *start, *parts])
        super().__init__(io.BufferedReader(io.BytesIO(data), 128 << 10))

    def persistent_load(self, number: int) -> object:
        return self._known[number]


def load_rows(rows: bytes | bytearray | memoryview, glossary: Glossary) -> list[Any]:
    values: list[Any] = _Unpickler([pickle.MARK, rows, pickle.LIST, pickle.STOP], glossary).load()
    return values


def load_written(written: list[bytes], count: int, glossary: Glossary) -> list[Any]:
    """The first values that a RowPickler wrote."""
    load = _Unpickler(written, glossary).load
    return [load() for _ in range(count)]
