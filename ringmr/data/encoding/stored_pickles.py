"""What stored pickles need beyond `pickle` itself."""

import copyreg
import io
import pickle
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

# Blocks never change, so those from format 1 name modules that have since moved.
# The first that a module's name begins with applies.
_MOVED = {
    "ringmr.client.plain": "ringmr.client.sync",
    "ringmr.compute.columns": "ringmr.data.columns",
    "ringmr.compute.inline": "ringmr.inline",
    "ringmr.compute.shipping": "ringmr.shipping",
    "ringmr.compute.shuffle": "ringmr.operators.exchange",
    "ringmr.compute": "ringmr.operators",
    "ringmr.encoding": "ringmr.data.encoding",
    "ringmr.formats": "ringmr.data.formats",
    "ringmr.protocol": "ringmr.model",
}
_RENAMED = {"ringmr.client.bucket.Stored": "Entry", "ringmr.client.views.Rows": "ViewResult"}

# So that the user's definitions can be pickled by value with the decorators of `functools`: in Python 3.11
# a `cached_property` holds a lock, and `singledispatch` keeps its cache by weak references.
copyreg.pickle(WeakKeyDictionary, lambda it: (WeakKeyDictionary, (dict(it),)))
copyreg.pickle(cached_property, lambda it: (cached_property, (it.func,), {"attrname": it.attrname}))


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes | memoryview, replaced: Mapping[str, Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._replaced = replaced

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" in self._replaced:
            return self._replaced[f"{module}.{name}"]
        name = _RENAMED.get(f"{module}.{name}", name)
        old = next((old for old in _MOVED if f"{module}.".startswith(f"{old}.")), None)
        return super().find_class(module.replace(old, _MOVED[old], 1) if old else module, name)


def imported_or_copy(name: str, copy: bytes) -> Any:
    """A class or function of the user's, as `module:name`. Stored pickles call this by its name."""
    import pkgutil

    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return pickle.loads(copy)


def loads(data: bytes | memoryview, replaced: Mapping[str, Any] | None = None) -> Any:
    """`replaced` gives what stands for classes that are gone, by their full names."""
    try:
        return pickle.loads(data)
    except (ModuleNotFoundError, AttributeError) as error:
        if "'ringmr" not in str(error):
            raise
    return _Unpickler(data, replaced or {}).load()
