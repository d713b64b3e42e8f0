"""The processes that a job's code starts with `multiprocessing` or a fork.

They get the job's functions, which no import would find. What they count, and which of the job's random
generators they draw from, comes back through a file.
"""

import gc
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from multiprocessing import spawn
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import IO, Any

import cloudpickle

from ringmr import context
from ringmr.errors import BadInput
from ringmr.model.submission import Code
from ringmr.operators.flow.program import Program
from ringmr.shipping import bundle
from ringmr.shipping.code import LoadedCode
from ringmr.shipping.generators import Unwatched, Watched, seed_hidden
from ringmr.shipping.isolation import replaced

_plain_preparation, _plain_dumps = spawn.get_preparation_data, ForkingPickler.dumps
_current: "Children | None" = None
_kept: list[Any] = []  # For as long as a spawned process lives.


class _Call:
    """Is made where it is unpickled."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _identity(function: FunctionType) -> tuple[Any, ...]:
    code = function.__code__  # A decorator's wrapper has the name of what it wraps.
    return function.__module__, function.__qualname__, code.co_qualname, code.co_firstlineno


@cache
def _function(identity: tuple[Any, ...]) -> FunctionType:
    """The job's own and not a copy, so that it has the globals which a pool's initializer sets."""
    oldest_first = reversed(gc.get_objects())
    return next(each for each in oldest_first if type(each) is FunctionType and _identity(each) == identity)


def _reduced(_: ForkingPickler, value: Any) -> Any:
    """For the top-level functions and classes that came in the job's pickle."""
    if not isinstance(value, FunctionType | type) or "<" in value.__qualname__:
        return NotImplemented
    try:
        pickle.dumps(value)
    except pickle.PicklingError:
        if isinstance(value, type):
            return pickle.loads, (cloudpickle.dumps(value),)
        return _function, (_identity(value),)
    return NotImplemented


class Children:
    def __init__(self, code: Code, seed: int, is_pure: bool = False) -> None:
        """With `seed`, a job file's random constants are the same wherever it is loaded."""
        self.generators = Unwatched() if is_pure else Watched()
        self._code, self._seed = code, seed
        self._is_loaded = False

    @cached_property
    def _reports(self) -> IO[bytes]:
        if bundle.parent_folder:
            os.makedirs(bundle.parent_folder, exist_ok=True)
        return tempfile.NamedTemporaryFile("rb", dir=bundle.parent_folder)

    def load(self, loaded: LoadedCode) -> Program:
        self.generators.seed(self._seed)
        program = loaded.load()
        self.generators.seed()
        self._is_loaded = True
        return program

    @contextmanager
    def allowed(self, drawn: dict[int, str]) -> Iterator[None]:
        """In a worker, around a task. Their counts are added to its own, and their draws to `drawn`."""
        ForkingPickler.reducer_override = _reduced  # type: ignore[assignment]
        with (
            replaced(sys.modules[__name__], "_current", self),
            replaced(spawn, "get_preparation_data", self._preparation),
        ):
            yield
        while "_reports" in vars(self) and (line := self._reports.readline()):
            if not line.endswith(b"\n"):  # It is being written.
                self._reports.seek(-len(line), os.SEEK_CUR)
                break
            counts, states = pickle.loads(bytes.fromhex(line.decode()))
            drawn.update(states)
            for name, n in counts.items():
                context.count(name, n)

    def _preparation(self, name: str) -> dict[str, Any]:
        if not self._is_loaded:  # Each child would load the file, and start children too.
            raise BadInput("a job file cannot spawn processes as it is loaded; start them in `setup()`")
        data = _plain_preparation(name)
        data.pop("init_main_from_name", None)  # That is the worker.
        return data | {"job": _Call(_spawned, self._code, self._seed, self._path, bundle.parent_folder)}

    @cached_property
    def _path(self) -> str:
        return self._reports.name

    def _before_fork(self) -> None:
        _ = self._path
        if not self.generators.is_in_task:
            self.generators.look()

    def _become_one(self) -> None:
        def report(counts: dict[str, Any], drawn: dict[int, str]) -> None:
            with open(self._path, "ab", buffering=0) as file:
                file.write(f"{pickle.dumps((counts, drawn)).hex()}\n".encode())

        def dumps(value: Any, protocol: int | None = None) -> Any:
            """Before a result goes back, since a pool's process is killed with no notice."""
            if drawn := self.generators.drawn():
                report({}, drawn)
                self.generators.restart()
            return _plain_dumps(value, protocol)

        if not self.generators.is_in_task:  # Or a pool from `setup` would have the seed that it set.
            seed_hidden()
        self.generators.restart()
        context.forward_counts(lambda name, n: report({name: n}, {}))
        ForkingPickler.dumps = staticmethod(dumps)  # type: ignore[assignment]


def _spawned(code: Code, seed: int, path: str, folder: str | None) -> None:
    """Loads the job's code, as `multiprocessing` loads a program's main module."""
    bundle.parent_folder = folder
    children, loaded, stack = Children(code, seed), LoadedCode(code), ExitStack()
    children._path = path
    for manager in (context.job_context(code.params), loaded.active(), children.allowed({})):
        stack.enter_context(manager)
    _kept.extend([stack, children.load(loaded)])
    children.generators.look()
    children._become_one()


os.register_at_fork(
    before=lambda: _current._before_fork() if _current else None,
    after_in_child=lambda: _current._become_one() if _current else None,
)
