"""PySpark pickles a function when its stage ends, so later changes to its globals do not reach it."""

import pickle
from collections.abc import Sequence
from operator import getitem
from typing import Any, NoReturn

from ringmr.errors import BadInput
from ringmr.shipping.packing import Frozen

# Code that uses only these modules, and none of these names, gives the same elements each time that it runs.
_STEADY_MODULES = {
    *(
        "__main__",
        "abc",
        "base64",
        "bisect",
        "builtins",
        "cloudpickle",
        "collections",
        "copy",
        "copyreg",
        "csv",
    ),
    *(
        "dataclasses",
        "datetime",
        "decimal",
        "enum",
        "fractions",
        "functools",
        "hashlib",
        "heapq",
        "itertools",
    ),
    *("json", "math", "numpy", "operator", "re", "ringmr", "statistics", "string", "types", "typing"),
    *("unicodedata", "urllib.parse", "zlib"),
    *("_thread", "reprlib"),  # For a dataclass's repr.
}
_UNSTEADY_NAMES = "__import__", "now", "open", "piped", "random", "today", "utcnow"


def _is_steady(module: str) -> bool:
    top = module.partition(".")[0]
    return "random" not in module and not _STEADY_MODULES.isdisjoint([module, top, top.lstrip("_")])


class _Member:
    """Arrives in a worker as one of the frozen values."""

    def __init__(self, values: Frozen, index: int) -> None:
        self._place = values, index

    def __call__(self, *arguments: Any) -> NoReturn:
        raise AssertionError("only workers call a frozen function")

    def __reduce__(self) -> tuple[Any, ...]:
        return getitem, self._place

    def __deepcopy__(self, memo: Any) -> "_Member":
        return self


class FrozenValues:
    """In one pickle, so that functions share their globals."""

    def __init__(self, values: Sequence[Any]) -> None:
        try:
            frozen = Frozen(list(values))
        except BadInput as error:
            raise pickle.PicklingError(f"Could not serialize object: {error}") from error
        self.pickle = frozen.packed.pickle
        self._modules = {*frozen.packed.installed, *frozen.packed.imports}
        self.members: list[Any] = [_Member(frozen, index) for index in range(len(values))]

    @property
    def accumulate(self) -> bool:
        return b"ringmr.spark.accumulators" in self.pickle

    @property
    def may_vary(self) -> bool:
        """Whether a second run may give other elements. True if unsure."""
        names = (pickle.SHORT_BINUNICODE + bytes([len(name)]) + name.encode() for name in _UNSTEADY_NAMES)
        return any(name in self.pickle for name in names) or not all(map(_is_steady, self._modules))

    @property
    def ask_for_partition(self) -> bool:
        """A function of an installed package is not in the pickle. It is noticed only when it asks."""
        return b"partitionId" in self.pickle
