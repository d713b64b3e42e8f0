"""Plain Python with a process for each core and no engine: about what a job's own code costs.

Each process folds its share of a file into a dict, and this one merges the dicts.
"""

import gc
import json
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from benchmarks.engines.base import Engine
from benchmarks.functions import events_in_csv
from benchmarks.measure import CORES
from benchmarks.workloads.shapes import NoFigure, Workload

Function = Callable[..., Any]
Share = Callable[[], Iterable[Any]]
BATCH_BYTES = 64 << 10

_work: list[Callable[[], Any]] = []  # Forked processes inherit it, so no function is pickled.


class Loop(Engine):
    def __init__(self, resources: ExitStack) -> None:
        pass

    def run(self, workload: Workload, sources: list[Any]) -> Any:
        inputs = []
        for described, file in zip(workload.inputs, sources, strict=True):
            lines = _Shares([partial(_lines, file, share) for share in range(CORES)])
            if described.saved_as == "csv":
                inputs.append(lines._then(events_in_csv))
            else:
                inputs.append(lines.map(json.loads) if described.fields else lines)
        return workload.loop(inputs).collect()


def _lines(file: Path, share: int) -> Iterator[str]:
    """The lines that begin in this share of the file's bytes."""
    start, stop = (file.stat().st_size * each // CORES for each in (share, share + 1))
    with file.open("rb") as stream:
        if start:
            stream.seek(start - 1)
            stream.readline()
        while (left := stop - stream.tell()) > 0:
            yield from (stream.read(min(left, BATCH_BYTES) - 1) + stream.readline()).decode().splitlines()


def _do(number: int) -> Any:
    gc.disable()
    return _work[number]()


def _folded(merge: Function, pairs: Iterable[Any]) -> dict[Any, Any]:
    totals: dict[Any, Any] = {}
    for key, value in pairs:
        totals[key] = merge(totals[key], value) if key in totals else value
    return totals


@dataclass(frozen=True, slots=True)
class _Shares:
    shares: list[Share]

    def _then(self, step: Function) -> "_Shares":
        return _Shares([partial(lambda share: step(share()), share) for share in self.shares])

    def _in_parallel(self, consume: Function) -> list[Any]:
        _work[:] = self._then(consume).shares
        if len(_work) == 1:
            return [_work[0]()]
        with multiprocessing.get_context("fork").Pool(len(_work)) as pool:
            return pool.map(_do, range(len(_work)), 1)

    def _merged(self, fold: Function, merge: Function) -> "_Shares":
        totals = _folded(merge, chain.from_iterable(map(dict.items, self._in_parallel(fold))))
        return _Shares([totals.items])

    def map(self, function: Function) -> "_Shares":
        return self._then(partial(map, function))

    def flat_map(self, function: Function) -> "_Shares":
        return self.map(function)._then(chain.from_iterable)

    def filter(self, function: Function) -> "_Shares":
        return self._then(partial(filter, function))

    def key_by(self, function: Function) -> "_Shares":
        return self.map(lambda element: (function(element), element))

    def distinct(self) -> "_Shares":
        return _Shares([partial(iter, set().union(*self._in_parallel(set)))])

    def map_values(self, function: Function) -> "_Shares":
        return self._then(lambda pairs: ((key, function(value)) for key, value in pairs))

    def reduce_by_key(self, merge: Function) -> "_Shares":
        return self._merged(partial(_folded, merge), merge)

    def aggregate_by_key(self, zero: Any, add: Function, merge: Function) -> "_Shares":
        def fold(pairs: Iterable[Any]) -> dict[Any, Any]:
            states: dict[Any, Any] = {}
            for key, value in pairs:
                states[key] = add(states[key] if key in states else deepcopy(zero), value)
            return states

        return self._merged(fold, merge)

    def group_by_key(self) -> "_Shares":
        def group(pairs: Iterable[Any]) -> dict[Any, list[Any]]:
            groups: dict[Any, list[Any]] = {}
            for key, value in pairs:
                groups.setdefault(key, []).append(value)
            return groups

        return self._merged(group, list.__iadd__)

    def join(self, other: "_Shares") -> "_Shares":
        raise NoFigure("no join")

    def sort_by(self, key: Function) -> "_Shares":
        raise NoFigure("no sort")

    def cache(self, in_place: bool) -> "_Shares":
        return _Shares([partial(iter, elements) for elements in self._in_parallel(list)])

    def collect(self) -> list[Any]:
        return list(chain.from_iterable(self._in_parallel(list)))
