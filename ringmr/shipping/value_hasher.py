"""Hashing live values, alike in every process. Functions, classes and modules are left to a subclass."""

import functools
import marshal
import os
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum
from pathlib import PurePath
from pickle import PickleBuffer, whichmodule  # type: ignore[attr-defined]
from types import CellType, CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any, TypeVar

import cloudpickle
from xxhash import xxh3_64, xxh3_128

from ringmr.closures import cell_contents
from ringmr.origins import is_users_namespace
from ringmr.shipping.generators import module_hiding
from ringmr.shipping.references import meaning

_ATOMS = frozenset({str, bytes, int, float, complex, bool, type(None)})
_MARSHAL_VERSION = 2  # Later ones record which strings are the same object.
_CACHED = type(functools.cache(len))
_STATELESS = (
    *(type(threading.Lock()), type(threading.RLock())),
    *(GetSetDescriptorType, MemberDescriptorType),
)
_HEAP_TYPE = 1 << 9


class ValueHasher(ABC):
    """Named parts wait in a queue, so a long chain of calls needs no recursion."""

    def __init__(self, folder: str) -> None:
        self.label = ""
        self._folder = folder
        self._whole = xxh3_128()
        self._part = xxh3_64()
        self._numbers: dict[Hashable, int] = {}
        self._kept: list[Any] = []  # Or the id of a passing object could be taken by another.
        self._pending: deque[tuple[str, Callable[[], Any]]] = deque()

    def finish(self) -> tuple[str, dict[str, str]]:
        """The digest of all, and of each part."""
        parts: dict[str, xxh3_64] = {}
        while self._pending:
            self.label, content = self._pending.popleft()
            self._part = parts.setdefault(self.label, xxh3_64())
            self._write(content())
        return self._whole.hexdigest(), {name: each.hexdigest() for name, each in parts.items()}

    def part(self, label: str, content: Callable[[], Any], key: Hashable = None) -> None:
        self._atom(label)
        if self._is_new(key or label):
            self._pending.append((label, content))

    def _is_new(self, key: Hashable) -> bool:
        count = len(self._numbers)
        number = self._numbers.setdefault(key, count)
        self._whole.update(b"#%d;" % number)  # Not to the part, which an edit elsewhere must leave alone.
        return number == count

    def _bytes(self, data: bytes | memoryview) -> None:
        self._whole.update(data)
        self._part.update(data)

    def _atom(self, value: Any) -> None:
        self._bytes(marshal.dumps(value, _MARSHAL_VERSION))

    def _write(self, value: Any) -> None:
        kind = type(value)
        if kind is str and self._folder:
            self._atom(value.replace(self._folder, "\0"))
        elif kind in _ATOMS:
            self._atom(value)
        elif kind is tuple:
            self._items("tuple", value)
        elif kind is frozenset:
            self._items("frozenset", self._sorted(value))
        elif kind is CodeType:
            self._items("code", meaning(value))
        else:
            self._kept.append(value)
            if isinstance(value, FunctionType | type | ModuleType):
                self._definition(value)
            elif self._is_new(id(value)):
                self._object(value)

    def _items(self, kind: str, items: Iterable[Any]) -> None:
        listed = tuple(items)
        self._atom(("items", kind, len(listed)))
        if _ATOMS.issuperset(map(type, listed)):
            data = marshal.dumps(listed, _MARSHAL_VERSION)
            if not self._folder or os.fsencode(self._folder) not in data:
                return self._bytes(data)
        for item in listed:
            self._write(item)

    def _sorted(self, members: Iterable[Any]) -> list[Any]:
        """A set's own order follows the hash seed."""

        def key(member: Any) -> bytes:
            if type(member) in _ATOMS:
                return marshal.dumps(member, _MARSHAL_VERSION)
            (walk := type(self)(self._folder))._write(member)
            return walk._whole.digest()

        return sorted(members, key=key)

    def _object(self, value: Any) -> None:
        kind = type(value)
        if kind is list:
            self._items("list", value)
        elif kind is set:
            self._items("set", self._sorted(value))
        elif kind is dict:
            self._items("keys", value)
            self._items("values", value.values())
        elif kind in (PickleBuffer, bytearray, memoryview):
            view = value.raw() if kind is PickleBuffer else memoryview(value)
            self._atom((kind.__name__, view.format, view.shape))
            self._bytes(view if view.c_contiguous else view.tobytes())
        else:
            self._items("object", (kind, self._state(value)))

    def _state(self, value: Any) -> Any:
        kind = type(value)
        if stand_in := getattr(kind, "__ringmr_fingerprint__", None):
            return stand_in(value)
        if kind in _STATELESS or kind is object:
            return None
        if kind is _CACHED:
            return value.__wrapped__, value.cache_parameters()
        if kind is CellType:
            return cell_contents(value)
        if kind is TypeVar:  # cloudpickle would add a random id.
            return value.__name__, value.__bound__, value.__constraints__, repr(value)
        if kind is weakref.ref:
            return value()
        if issubclass(kind, PurePath):
            return str(value)
        if issubclass(kind, Enum):
            return vars(value)
        if issubclass(kind, functools.cached_property):
            return value.func
        return module_hiding(value) or (self._reduced(value), _unreduced(value))

    def _reduced(self, value: Any) -> Any:
        """What pickle would make it from."""
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        recipe = reducer(value) if reducer else value.__reduce_ex__(5)
        if isinstance(recipe, str):
            self._module_named(module := whichmodule(value, recipe))
            return module, recipe
        if isinstance(value, set | frozenset):
            return self._sorted(value), recipe[2:]
        return tuple(
            tuple(each) if at >= 3 and isinstance(each, Iterator) else each for at, each in enumerate(recipe)
        )

    @abstractmethod
    def _definition(self, value: FunctionType | type | ModuleType) -> None: ...

    @abstractmethod
    def _module_named(self, name: str) -> None: ...


def is_installed(value: FunctionType | type) -> bool:
    """Whether a name in an installed module says all about it. A decorator's result has the wrong name."""
    if isinstance(value, FunctionType) and is_users_namespace(value.__globals__):
        return False
    found: Any = sys.modules.get(value.__module__)
    if isinstance(value, type) and not value.__flags__ & _HEAP_TYPE:
        return True
    if found is None or is_users_namespace(vars(found)):
        return False
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    is_of_c = isinstance(value, type) and not any(type(each) is FunctionType for each in vars(value).values())
    return found is value or (is_of_c and value.__module__.startswith("_"))


def _unreduced(value: Any) -> Any:
    """The attributes of a user's object, which its `__getstate__` or `__reduce__` may leave out."""
    return None if is_installed(type(value)) else getattr(value, "__dict__", None)
