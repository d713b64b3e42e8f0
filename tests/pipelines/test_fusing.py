"""Steps that run as one loop make the same calls, in the same order, as they do one by one."""

import random
from functools import reduce

import pytest

from ringmr.errors import BadInput
from ringmr.operators.flow.fusing import in_loops
from ringmr.operators.flow.narrow import Stream
from ringmr.operators.flow.program import Program


def outcome(steps, items):
    stream, found = reduce(lambda stream, step: step(stream), steps, Stream([items], None)), []
    try:
        found.extend(stream.checked())
    except (BadInput, RuntimeError) as error:
        found.append(repr(error))
    return found


def steps_of(pipeline):
    return Program(pipeline=pipeline).flow().actions[1:]


@pytest.mark.parametrize("seed", range(300))
def test_random_steps(seed):
    chance, calls = random.Random(seed), []

    def noting(function):
        return lambda item: calls.append((function, item)) or function(len(repr(item)), item)

    kinds = [
        lambda data: data.map(noting(lambda size, item: (size, [size, item][size % 2]))),
        lambda data: data.map(noting(lambda size, item: [size, size])),
        lambda data: data.filter(noting(lambda size, item: size % 5)),
        lambda data: data.flat_map(noting(lambda size, item: [item, (size, 0)][: size % 3 + size % 2])),
        lambda data: data.key_by(noting(lambda size, item: size)),
        lambda data: data.map_values(noting(lambda size, item: (size, "v"))),
        lambda data: data.flat_map_values(noting(lambda size, item: [item])),
        lambda data: data.values(),
        lambda data: data.key_by(noting(lambda size, item: item)).keys(),
    ]
    chosen = chance.choices(kinds, k=chance.choice([1, 2, 3, 5, 16]))
    steps = steps_of(lambda data: reduce(lambda data, kind: kind(data), chosen, data))
    items = [(n**3, (n, (0, "x"))) for n in range(9)]
    expected, expected_calls = outcome(steps, items), calls[:]
    calls.clear()
    assert outcome(in_loops(steps), items) == expected
    assert calls == expected_calls


def test_a_stop_iteration_is_no_end_and_an_async_function_is_awaited():
    async def negated(number):
        return -number

    stopping = steps_of(lambda data: data.map(abs).filter(lambda n: n < 3 or next(iter(()))))
    assert outcome(in_loops(stopping), [1, 2, 3, 0]) == [
        1,
        2,
        "RuntimeError('a function raised StopIteration')",
    ]
    hidden = steps_of(lambda data: data.map(lambda n: negated(n)).map(str))
    assert outcome(in_loops(hidden), [1, 2, 3]) == ["-1", "-2", "-3"]
