"""Random generators in a job's code. A copy of one repeats its numbers, so no two tasks may draw from copies.

The hidden generators of `random`, numpy and torch are seeded anew for each task. Any other is watched.
"""

import gc
import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from ringmr.data.encoding.blocks import checksum
from ringmr.shipping.unpicklable import Definition, place_of

_ENTROPY_MIN = 1 << 96  # numpy takes 128 bits from the system, and people's seeds are smaller.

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


def _state(generator: Any) -> int:
    return checksum(pickle.dumps(generator.getstate() if isinstance(generator, random.Random) else generator))


class Watched:
    """The generators that exist once a job's code is loaded. A worker has frozen all older objects."""

    def __init__(self) -> None:
        from numpy.random import Generator, RandomState

        found = [
            each
            for each in gc.get_objects()
            if issubclass(type(each), (random.Random, Generator, RandomState))
        ]
        self._generators = [each for each in found if not isinstance(each, random.SystemRandom)]
        self._names: dict[int, str] = {}
        for generator in self._generators:
            if isinstance(generator, random.Random):
                self._unwatch_when_seeded(generator)

    def _unwatch_when_seeded(self, generator: random.Random) -> None:
        """Code that seeds it for each record does not depend on its copy's state."""

        def seed(*arguments: Any, **named: Any) -> None:
            self._generators = [each for each in self._generators if each is not generator]
            vars(generator).pop("seed", None)
            generator.seed(*arguments, **named)

        vars(generator)["seed"] = seed

    @contextmanager
    def drawing(self, drawn: dict[int, str]) -> Iterator[None]:
        """Notes the states that a task drew from, each with what to say if another task did too."""
        seed_hidden()
        before = {id(generator): _state(generator) for generator in self._generators}
        yield
        for generator in self._generators:
            if _state(generator) != before[id(generator)]:
                drawn[before[id(generator)]] = self._complaint(generator)

    def _complaint(self, generator: object) -> str:
        if id(generator) not in self._names:
            definitions: list[Definition] = [each for each in gc.get_objects() if type(each) is FunctionType]
            path = place_of(generator, definitions, None)[1]
            self._names[id(generator)] = f"`{path}`" if path else f"a {type(generator).__name__}"
        of_numpy = not isinstance(generator, random.Random)
        plain, make = ("np.random", "np.random.default_rng") if of_numpy else ("random", "random.Random")
        return (
            f"several tasks drew from copies of the random generator {self._names[id(generator)]}, so they "
            f"got the same numbers; call `{plain}.random()` and the like, which differ in each task, or for "
            f"repeatable numbers make `{make}(seed)` inside the function, with a seed from the record"
        )
