"""Testing a combiner on a sample of the job's own values: does it change what the reducer answers?

Values keep their input order through the shuffle, so what must not matter is how they are grouped.
"""

import io
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import cycle
from time import thread_time
from typing import Any

import numpy as np

from ringmr import context
from ringmr.data.columns.column import bounds_of, places_in
from ringmr.data.encoding.values import snapshot
from ringmr.errors import JobFailed
from ringmr.operators.calls.caller import aside
from ringmr.operators.exchange.table import PairTable, runs_of
from ringmr.operators.reducing.approximate import alike, largest_float, nudged
from ringmr.operators.reducing.ranking import sorted_by
from ringmr.operators.reducing.reduction import Reduction

_KEYS_SEEN = 256
_KEYS_TESTED = 8
_VALUES_MAX = 24
_LARGE_BYTES = 16 << 10  # Of values so large, only three are taken.
_SECONDS = 0.006  # Of the processor's time. No further key is tested after so long.
_SLACK = 1e-13  # Of the largest float among the values.

Group = tuple[Any, list[Any]]


def groups_to_check(table: PairTable) -> Iterator[Group]:
    """From a table in which each key is once."""
    if table.counts is None:
        return
    rows = np.flatnonzero(table.counts > 1)[:_KEYS_SEEN]
    counts = table.counts.take(rows)
    strides = -(-counts // (_VALUES_MAX if table.sample_bytes() < _LARGE_BYTES else 3))
    sizes = -(-counts // strides)
    steps = places_in(np.zeros_like(sizes), sizes) * np.repeat(strides, sizes)
    values = table.values[np.repeat(table.bounds.take(rows), sizes) + steps]
    yield from zip(table.keys.take(rows).tolist(), runs_of(values, bounds_of(sizes)), strict=False)


def check_combiner(reduction: Reduction, groups: Iterable[Group]) -> None:
    """Raises JobFailed with a counterexample. What the test counts or prints is thrown away."""
    if reduction.combiner is None:
        return
    # Equal values hide many faults, so keys with varied ones come first.
    varied, uniform = list[Group](), list[Group]()
    for group in groups:
        if len(group[1]) > 1:
            (uniform if _is_uniform(group) else varied).append(group)
            del uniform[_KEYS_TESTED:]
        if len(varied) == _KEYS_TESTED:
            break
    chosen = (varied + uniform)[:_KEYS_TESTED]
    deadline, unseen = thread_time() + _SECONDS, io.StringIO()
    if not chosen:
        return
    with aside(), context.job_context(dict(context.params)), redirect_stdout(unseen), redirect_stderr(unseen):
        for key, values in chosen:
            problem = None
            with suppress(Exception):  # If the job's code is at fault, the real run will say so.
                problem = _counterexample(reduction, key, values[:_VALUES_MAX])
            if problem:
                raise JobFailed(problem, record=key)
            if thread_time() > deadline:
                break


def _is_uniform(group: Group) -> bool:
    first, *rest = group[1][:_VALUES_MAX]
    with suppress(Exception):  # Arrays do not compare so.
        return all(value == first for value in rest)
    return False


def _counterexample(reduction: Reduction, key: Any, values: list[Any]) -> str | None:
    def combine(*some: Any) -> Any:
        return snapshot(reduction.combine(key, list(map(snapshot, some))))

    def answer(some: list[Any]) -> list[Any]:
        copies = list(map(snapshot, some))
        ordered = sorted_by(reduction.sort_values, copies) if reduction.sort_values else copies
        return [snapshot(pair) for pair in reduction.reduce([key], [ordered])]

    def search(sample: list[Any]) -> str | None:
        expected, slack = answer(sample), _SLACK * largest_float(sample)
        first, second, *rest = sample
        for label, grouped in (
            ("all but the last", [combine(*sample[:-1]), sample[-1]]),
            ("all but the first", [first, combine(second, *rest)]),
            ("the first two, and then all", [combine(combine(first, second), *rest)]),
        ):
            if not alike(expected, found := answer(grouped), slack):
                return (
                    None
                    if not _is_steady(answer, sample, expected, slack)
                    else (
                        f"the combiner changes the answer for the key {key!r:.100}. From the values "
                        f"{sample!r:.300} the reducer gives {_shown(expected)}. Combining {label} makes "
                        f"them {grouped!r:.300}, from which it gives {_shown(found)}. A combiner must be "
                        'associative; for a mean, use the reducer "mean", or combine (sum, count)'
                    )
                )
        return None

    before = _dice()
    # Two values group in only one way, but a third may come from another task.
    problem = search(values if len(values) > 2 else [*values, values[-1]])
    if problem and len(values) > 3:
        problem = search(values[:3]) or problem
    return problem if _dice() == before else None


def _is_steady(answer: Callable[[list[Any]], Any], values: list[Any], expected: Any, slack: float) -> bool:
    """An answer that varies by itself, or with the last digits of its input, proves nothing."""
    patterns = ([0], [0], [0], [1], [-1], [1, -1], [1, -1, -1])
    return all(alike(expected, answer(nudged(values, cycle(signs))), slack) for signs in patterns)


def _dice() -> object:
    """Changes when code draws a random number, as a combiner that samples does."""
    numpys = sys.modules.get("numpy.random")  # Slow to import.
    return random.getstate(), numpys and numpys.get_state()[2:]


def _shown(pairs: list[Any]) -> str:
    return f"{pairs[0][1] if len(pairs) == 1 else pairs!r:.300}"
