"""Random generators in a job's code. A copy of one repeats its numbers, so no two tasks may draw from copies.

The hidden generators of `random`, numpy and torch are seeded anew for each task. Any other is watched.
"""

import gc
import pickle
import random
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from itertools import chain, islice
from types import FunctionType, ModuleType
from typing import Any

from ringmr.data.encoding.blocks import checksum
from ringmr.shipping.isolation import replaced
from ringmr.shipping.unpicklable import Definition, place_of

_ENTROPY_MIN = 1 << 96  # numpy takes 128 bits from the system, and people's seeds are smaller.
_ITEMS_BETWEEN_LOOKS = (1, 15, 240)
_MADE_IN_TASKS_MAX = 16  # More idle ones, as in a cache with one for each key, are not watched.

_unseeded: list[Any] = []  # Those that libraries made in a template, which every fork copies.


def hidden_generator(module: str) -> Any:
    """The one behind the functions of `random` or `numpy.random`."""
    return __import__(module, fromlist=["seed"]).shuffle.__self__


def module_hiding(generator: object) -> str | None:
    for module in ("random", "numpy.random"):
        if module in sys.modules and generator is hidden_generator(module):
            return module
    return None


def seed_hidden(seed: int | None = None) -> None:
    random.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed and seed % (1 << 32))
    if seed is None:
        if torch_seed := getattr(sys.modules.get("torch"), "seed", None):
            torch_seed()
        for generator in _unseeded:
            if isinstance(generator, random.Random):
                generator.seed()
            else:
                generator.state = type(generator)().state


@contextmanager
def noting_unseeded() -> Iterator[None]:
    """Around imports whose generators, if they were seeded by the system, must differ in every worker."""
    from numpy.random import BitGenerator

    plain_seed = random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None:
            _unseeded.append(self)
        plain_seed(self, a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    try:
        yield
    finally:
        random.Random.seed = plain_seed  # type: ignore[method-assign]
    for made in gc.get_objects():
        if issubclass(type(made), BitGenerator):
            entropy = getattr(made.seed_seq, "entropy", None)
            if isinstance(entropy, int) and entropy >= _ENTROPY_MIN:
                _unseeded.append(made)


@contextmanager
def _after_imports(then: Callable[[], None]) -> Iterator[None]:
    """A module that seeds a hidden generator as it is imported would do so alike in every worker."""

    def hidden_states() -> dict[str, Any]:
        torch_seed = getattr(sys.modules.get("torch"), "initial_seed", None)
        states = {module: _state(hidden_generator(module)) for module in ("random", "numpy.random")}
        return states | ({"torch": torch_seed()} if torch_seed else {})

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        before = hidden_states()
        with replaced(SourceFileLoader, "exec_module", plain):  # The imports within it are part of it.
            plain(loader, module)
        for name, _ in hidden_states().items() - before.items():
            sys.modules[name].seed()
        then()

    plain = SourceFileLoader.exec_module
    with replaced(SourceFileLoader, "exec_module", exec_module):
        yield


def _state(generator: Any) -> int:
    return checksum(pickle.dumps(generator.getstate() if isinstance(generator, random.Random) else generator))


def _origin(generator: Any) -> int:
    """What copies have in common though each has given a few numbers."""
    if isinstance(generator, random.Random):
        origin: Any = random.Random.getstate(generator)[1][:-1]  # The last is the position among these words.
    elif (seeds := getattr(generator, "seed_seq", generator)) is None:
        origin = generator.state["state"]["key"]
    else:
        origin = seeds.generate_state(4)
    return checksum(pickle.dumps(origin))


def _generators_among(objects: list[Any]) -> dict[int, Any]:
    from numpy.random import BitGenerator, SeedSequence

    kinds = {
        kind
        for kind in set(map(type, objects))
        if issubclass(kind, (random.Random, BitGenerator, SeedSequence))
        and not issubclass(kind, random.SystemRandom)
    }
    hidden = sys.modules["numpy.random"].get_bit_generator()
    return {id(each): each for each in objects if type(each) in kinds and each is not hidden} if kinds else {}


def _collections() -> int:
    return sum(generation["collections"] for generation in gc.get_stats())


def _mark_until_seeded(generator: random.Random) -> None:
    """Code that seeds it for each record does not depend on its copy's state."""
    itself: Any = weakref.ref(generator)

    def seed(*arguments: Any, **named: Any) -> None:
        vars(itself()).pop("seed", None)
        itself().seed(*arguments, **named)

    vars(generator)["seed"] = seed


class Watched:
    """The generators that outlast a record. A worker has frozen all objects that are older than its job."""

    def __init__(self) -> None:
        self._generators: dict[int, Any] = {}  # These are all by id.
        self._states: dict[int, int] = {}
        self._origins: dict[int, int] = {}  # Of those that tasks made, until they are drawn from.
        self._complaints: dict[int, str] = {}
        self._new: set[int] = set()  # Made in this task, and perhaps only for one record.
        self._collections = -1
        self._is_task_new = False
        self.is_in_task = False
        self.look()

    def seed(self, seed: int | None = None) -> None:
        seed_hidden(seed)

    def look(self) -> None:
        """Finds those made since the last look. They are young objects, unless there was a collection."""
        generation = 0 if self._collections == _collections() else None
        for key, generator in _generators_among(gc.get_objects(generation)).items():
            if key in self._generators or (self.is_in_task and len(self._origins) >= _MADE_IN_TASKS_MAX):
                continue
            self._generators[key], self._states[key] = generator, _state(generator)
            if isinstance(generator, random.Random):
                _mark_until_seeded(generator)
            if self.is_in_task:
                self._origins[key] = _origin(generator)
                self._new.add(key)
        if self.is_in_task:
            gc.collect(0)
        self._collections = _collections() if self.is_in_task else -1

    def looking(self, items: Iterable[Any]) -> Iterable[Any]:
        """The same items, with looks among a task's first, for generators that are made on first use."""
        if not self._is_task_new:
            return items
        self._is_task_new, rest = False, iter(items)
        parts = (chain(islice(rest, count), iter(self.look, None)) for count in _ITEMS_BETWEEN_LOOKS)
        return chain(*parts, rest)

    @contextmanager
    def drawing(self, drawn: dict[int, str]) -> Iterator[None]:
        """Notes the states that a task drew from, each with what to say if another task did too."""
        seed_hidden()
        self.restart()
        self.is_in_task = self._is_task_new = True
        self._collections = _collections()
        with _after_imports(self.look):
            yield
        self.look()
        self.is_in_task = False
        if self._new:
            self._forget_unused()
        drawn.update(self.drawn())

    def restart(self) -> None:
        self._states = {key: _state(generator) for key, generator in self._generators.items()}

    def drawn(self) -> dict[int, str]:
        drawn = {}
        for key, generator in self._generators.items():
            is_reseeded = isinstance(generator, random.Random) and "seed" not in vars(generator)
            if not is_reseeded and _state(generator) != (before := self._states[key]):
                if key not in self._complaints:
                    self._complaints[key] = _complaint(generator)
                drawn[before] = drawn[self._origins.pop(key, before)] = self._complaints[key]
        return drawn

    def _forget_unused(self) -> None:
        self._generators = {key: each for key, each in self._generators.items() if key not in self._new}
        alive = _generators_among(gc.get_objects())
        for key in self._new:
            if key in alive:
                self._generators[key] = alive[key]
            else:
                del self._origins[key]
        self._new.clear()


class Unwatched(Watched):
    """For pure code, which can reach no generator. Watching would be a third of a small task's time."""

    def look(self) -> None:
        pass

    def seed(self, seed: int | None = None) -> None:
        pass

    @contextmanager
    def drawing(self, drawn: dict[int, str]) -> Iterator[None]:
        yield


def _complaint(generator: object) -> str:
    from numpy.random import Generator, RandomState

    wrappers = (each for each in gc.get_referrers(generator) if type(each) in (Generator, RandomState))
    generator = next(wrappers, generator)
    definitions: list[Definition] = [each for each in gc.get_objects() if type(each) is FunctionType]
    path = place_of(generator, definitions, None)[1]
    name = f"`{path}`" if path else f"(a {type(generator).__name__})"
    of_numpy = not isinstance(generator, random.Random)
    plain, make = ("np.random", "np.random.default_rng") if of_numpy else ("random", "random.Random")
    return (
        f"several tasks drew from copies of the random generator {name}, so they "
        f"got the same numbers; call `{plain}.random()` and the like, which differ in each task, or for "
        f"repeatable numbers make `{make}(seed)` inside the function, with a seed from the record"
    )
