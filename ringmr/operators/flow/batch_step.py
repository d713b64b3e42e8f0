"""A batch step as its author gave it, and which steps of a job hand column types on."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, Literal, cast, get_args

from ringmr.errors import BadInput
from ringmr.extras import require
from ringmr.model.submission import Shape
from ringmr.operators.flow.narrow import Stream

BatchFormat = Literal["arrow", "pandas", "polars", "numpy"]
NAME = "map_batches"
_RUNNING = "ringmr.operators.batches"  # By name, so that only a job with tables imports pyarrow.
# A batch with no `size` ends at either. Larger ones save little of a call's cost, and leave the cache.
ROWS_DEFAULT = 1 << 16
BYTES_DEFAULT = 8 << 20
# A batch step has types of its own to hand on. The rest give the rows that they take, perhaps beside a key.
# Steps with no name are parts of others.
_PASSING = (NAME, "", "filter", "sample", "key_by", "values", "repartition", "distinct", "zip_with_index")
_MAPPING = ("map", "flat_map")  # On the way to a batch step, these hand on the types of arrays.


@dataclass(eq=False)
class EachBatch:
    function: Callable[..., Any]  # Or a class, whose instances are called.
    format: BatchFormat
    size: int | None
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    concurrency: int | None = None
    rate: float | None = None
    _instance: Any = field(default=None, init=False)

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise BadInput(f"`{NAME}` takes a function or a class, not {self.function!r:.100}")
        if inspect.isclass(self.function) and "__call__" not in dir(self.function):
            raise BadInput(f"the class {self.function.__name__} needs a method `__call__(self, batch)`")
        if self.format not in get_args(BatchFormat):
            raise BadInput(f"`format` is one of {', '.join(get_args(BatchFormat))}, not {self.format!r:.100}")
        if self.size is not None and (type(self.size) is not int or self.size < 1):
            raise BadInput(f"`size` is a whole number of rows, 1 or more, not {self.size!r:.100}")
        if not isinstance(self.args, list | tuple) or not isinstance(self.kwargs, Mapping):
            raise BadInput(f"`args` of `{NAME}` is a list or a tuple, and `kwargs` is a dict")

    def prepared(self) -> tuple[Callable[..., Any], Sequence[Any], Mapping[str, Any]]:
        """What to call, and with what after the batch. A worker loads a job once, and so has one instance."""
        if self.format != "arrow":
            import_module(self.format)  # Now, or the first batch would seem slow.
        if not inspect.isclass(self.function):
            return self.function, self.args, self.kwargs
        if self._instance is None:
            self._instance = self.function(*self.args, **self.kwargs)
        return self._instance, (), {}

    def __call__(self, stream: Stream) -> Stream:
        require("pyarrow", f"`{NAME}`")
        return cast(Stream, resolve_name(f"{_RUNNING}.running:MappedBatches")(self, stream))


def is_batch_step(shape: Shape, index: int) -> bool:
    return shape.steps[index].kind == "narrow" and shape.steps[index].name == NAME


def _flattening_steps(shape: Shape) -> set[int]:
    """Each `map` by which the sides of a join become one row again."""
    joined, found = set[int](), set[int]()
    for index, step in enumerate(shape.steps):
        if step.kind == "join" or joined.intersection(step.parents):
            (found if step.name == "map" else joined).add(index)
    return found


def passing_steps(shape: Shape) -> set[int]:
    """Those whose rows keep their column types, on the way to a batch step or a result that needs them."""
    flattening, passing = _flattening_steps(shape), set[int]()
    needed = set[int]() if shape.result == "elements" else {len(shape.steps) - 1}
    before_batches = set[int]()
    for index, step in reversed(list(enumerate(shape.steps))):
        passes = (
            step.kind not in ("narrow", "reduce", "cogroup") or step.name in _PASSING or index in flattening
        )
        if (index in needed and passes) or (index in before_batches and step.name in _MAPPING):
            passing.add(index)
        if index in passing or is_batch_step(shape, index):
            needed.update(step.parents)
        if is_batch_step(shape, index) or (index in passing and index in before_batches):
            before_batches.update(step.parents)
    return passing


def ends_in_join(shape: Shape) -> bool:
    """Whether the result is a join's pairs, as they are."""
    step = shape.steps[-1]
    while step.kind == "limit" or step.name in ("filter", "sample"):
        step = shape.steps[step.parents[0]]
    return step.kind == "join"


def new_types() -> Any:
    return resolve_name(f"{_RUNNING}.known_types:KnownTypes")()


def types_after(stream: Stream, known: Any, index: int, passing: set[int], shape: Shape) -> Any:
    """Of the rows in the `stream` that the step `index` has made of rows with the types `known`."""
    if index not in passing:
        return None
    if is_batch_step(shape, index):
        known = cast(Any, stream).seen = new_types()
    elif known and shape.steps[index].name in _MAPPING and index not in _flattening_steps(shape):
        known = resolve_name(f"{_RUNNING}.known_types:ArrayTypes")(known)
    return known
