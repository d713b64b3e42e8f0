"""Pickling each call by itself, without the parts that many calls share.

Functions and classes go with the batch's code, so they travel as those of any job do. Large values are
uploaded apart and known by their content, so the ring gets each once.
"""

import functools
import io
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from time import monotonic
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, Literal, NamedTuple

import cloudpickle
import numpy as np

from ringmr.shipping.broadcast import Broadcast
from ringmr.shipping.generators import module_hiding
from ringmr.shipping.packing import pack
from ringmr.shipping.payloads import Payload

LARGE_BYTES = 256 << 10  # A larger value is uploaded apart.
_SCALARS = {NoneType, bool, int, float}
_CODE = (
    *(type, FunctionType, BuiltinFunctionType, ModuleType, CodeType),
    *(np.ufunc, type(functools.cache(len)), Broadcast),
)
_BY_IDENTITY: Any = None, object.__hash__  # The `__hash__` of what can change, or equals only itself.
# Large arguments are also looked for in containers of so few items, to this depth.
_WRAPPER_ITEMS_MAX = 64
_WRAPPER_DEPTH_MAX = 5


class Large(NamedTuple):
    """A large value as it was at one time."""

    value: object  # Kept, so that no other value gets its id.
    taken: float
    kind: Literal["immutable", "array", "pickle"]
    payload: Payload
    size: int
    shared: dict[int, Any]
    changeable: dict[int, Any]


class Pickled(NamedTuple):
    data: bytes
    shared: dict[int, Any]  # By persistent id: code, or a Large.
    changeable: dict[int, Any]  # By id: the objects in it for which a copy would not do as well.


class _TooLarge(Exception):
    pass


class _Limited(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > LARGE_BYTES:
            raise _TooLarge
        return super().write(data)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, large: dict[int, Large], is_whole: bool) -> None:
        super().__init__(file, 5)
        self.shared: dict[int, Any] = {}
        self.changeable: dict[int, Any] = {}
        self._large, self._is_whole = large, is_whole

    def persistent_id(self, value: Any) -> int | None:
        if (kind := type(value)) in _SCALARS:
            return None
        key = id(value)
        if kind is str or kind is bytes:
            return self._leaf(value, "immutable", len(value))
        if kind is np.ndarray and not value.dtype.hasobject and value.nbytes > LARGE_BYTES:
            return self._leaf(value, "array", value.nbytes)
        if key in self._large and not self._is_whole:
            self.shared |= {key: self._large[key], **self._large[key].shared}
            return key
        if isinstance(value, _CODE) or _is_hidden_generator(value):
            self.shared[key] = value
            return key
        if kind.__hash__ in _BY_IDENTITY:
            self.changeable[key] = value
        return None

    def _leaf(self, value: object, kind: Literal["immutable", "array"], size: int) -> int | None:
        if size <= LARGE_BYTES:
            return None
        if (key := id(value)) not in self._large:
            self._large[key] = Large(value, monotonic(), kind, _payload_of(value), size, {}, {})
        self.shared[key] = self._large[key]
        return key


def _is_hidden_generator(value: object) -> bool:
    """A copy of it would give every call of `random.randint` the same number."""
    of_numpy = getattr(sys.modules.get("numpy.random"), "RandomState", None)
    return type(value) in (random.Random, of_numpy) and module_hiding(value) is not None


def _payload_of(value: object) -> Payload:
    payload = pack(value, "an argument", embeds=False).payload
    assert payload
    return payload


def _parts(value: Any, depth: int = 0) -> Iterator[object]:
    """What a call is made of, but for the small containers around those parts."""
    kind, inner = type(value), None
    if kind is functools.partial:
        inner = [value.func, *value.args, *value.keywords.values()]
    elif kind is MethodType:
        inner = [value.__self__]
    elif kind in (tuple, list, dict) and len(value) <= _WRAPPER_ITEMS_MAX:
        inner = value.values() if kind is dict else value
    if inner is None or depth == _WRAPPER_DEPTH_MAX:
        yield value
        return
    for each in inner:
        yield from _parts(each, depth + 1)


def _is_entangled(call: Pickled) -> bool:
    """Whether an object is in two of the call's pickles, and so would arrive as two."""
    seen = set(call.changeable)
    for part in call.shared.values():
        if isinstance(part, Large):
            if not seen.isdisjoint(part.changeable):
                return True
            seen.update(part.changeable)
    return False


class CallPickler:
    def __init__(self) -> None:
        self._large: dict[int, Large] = {}  # By the value's id.

    def keep_only(self, keys: set[int]) -> None:
        self._large = {key: each for key, each in self._large.items() if key in keys}

    def expire(self, submitted: float) -> None:
        """Forget values that may have been changed in place before a call that was submitted then."""
        self.keep_only({k for k, v in self._large.items() if v.taken > submitted or v.kind == "immutable"})

    def _dumped(self, value: object, file: Callable[[], io.BytesIO], is_whole: bool = False) -> Pickled:
        pickler = _Pickler(output := file(), self._large, is_whole)
        pickler.dump(value)
        return Pickled(output.getvalue(), pickler.shared, pickler.changeable)

    def _set_apart(self, value: object) -> None:
        taken, (data, shared, changeable) = monotonic(), self._dumped(value, io.BytesIO, is_whole=True)
        large = Large(value, taken, "pickle", _payload_of(data), len(data), shared, changeable)
        self._large[id(value)] = large

    def _in_parts(self, call: object) -> Pickled:
        with suppress(_TooLarge):
            return self._dumped(call, _Limited)
        for part in _parts(call):
            try:
                self._dumped(part, _Limited)
            except _TooLarge:
                self._set_apart(part)
        return self._dumped(call, _Limited)

    def pickled(self, call: object) -> Pickled:
        """Its data takes at most LARGE_BYTES."""
        with suppress(_TooLarge):
            if not _is_entangled(pickled := self._in_parts(call)):
                return pickled
        self._set_apart(call)
        return self._dumped(call, _Limited)
