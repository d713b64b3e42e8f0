"""A function or a name that would be ignored is refused."""

import asyncio
import functools
from collections import Counter
from types import MappingProxyType

import pytest

import ringmr

RECORDS = [("a", 1), ("a", 2)]


async def coroutine(*_):
    return False


async def async_generator(*_):
    yield False


def generator(*_):
    yield False


class AsyncCallable:
    async def __call__(self, *_):
        return False


ASYNC = [
    coroutine,
    async_generator,
    functools.partial(coroutine, 1),
    AsyncCallable(),
    AsyncCallable().__call__,
    functools.partial(AsyncCallable()),
]


def run(pipeline):
    return ringmr.run_inline(RECORDS, pipeline=pipeline)


@pytest.mark.parametrize("function", ASYNC)
def test_an_async_function_of_a_whole_task_is_refused_before_anything_runs(ring, function):
    with pytest.raises(ringmr.BadInput, match=r"`map_partitions`.*not async"):
        ring.range(3).map_partitions(function)
    with pytest.raises(ringmr.BadInput, match=r"`pipeline`.*not async"):
        run(function)


@pytest.mark.parametrize("hidden", [coroutine, async_generator])
def test_a_function_of_a_whole_task_that_returns_something_async_fails(hidden):
    with pytest.raises(ringmr.JobFailed, match=f"`map_partitions` returned the async {hidden.__name__}"):
        run(lambda data: data.map_partitions(lambda _: hidden()))


def test_a_coroutine_that_nothing_awaits_fails():
    with pytest.raises(ringmr.JobFailed, match="never awaited"):
        run(lambda data: data.filter(lambda pair: pair[1] == 1 or coroutine()))


def test_a_generator_is_no_verdict_and_no_setup(ring):
    for function in (generator, async_generator):
        with pytest.raises(ringmr.BadInput, match="not yield"):
            ring.range(3).filter(function)
    with pytest.raises(ringmr.JobFailed, match="`filter` returned a generator"):
        ring.range(3).filter(lambda n: (digit == "7" for digit in str(n))).count()
    with pytest.raises(ringmr.BadInput, match="not yield"):
        ring.range(3).collect(setup=generator)


def test_a_wrapper_that_awaits_is_accepted():
    waiting = functools.wraps(coroutine)(lambda pair: asyncio.run(coroutine()) or pair[1] == 2)
    assert run(lambda data: data.filter(waiting)) == [("a", 2)]


@pytest.mark.parametrize("at", [1, 2])
def test_stop_iteration_drops_no_element(at):
    with pytest.raises(ringmr.JobFailed, match="StopIteration"):
        run(lambda data: data.map(lambda pair: pair[1] != at or next(iter(()))).filter(bool))


@pytest.mark.parametrize("result", ["ab", b"ab", Counter([(1, 2)]), MappingProxyType({(1, 2): 3})])
def test_one_value_is_not_taken_apart(result):
    with pytest.raises(ringmr.JobFailed, match="must yield"):
        ringmr.run_inline(RECORDS, mapper=lambda key, value: result)
    with pytest.raises(ringmr.JobFailed, match="must yield"):
        run(lambda data: data.map_partitions(lambda _: result))


def run_file(tmp_path, source):
    (tmp_path / "job.py").write_text(f"def mapper(key, value):\n    yield key, value\n{source}\n")
    return ringmr.run_inline(RECORDS, file=tmp_path / "job.py")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def reduser(key, values): return 0", "must be called `reducer`"),
        ("reduce = {'a': 'sum'}", "must be called `reducer`"),
        ("import functools\nreduce = functools.partial(max)", "must be called `reducer`"),
        ("SORT = True", "must be called `sort`"),
        ("sorted = True", "must be called `sort`"),
        ("step = [{'mapper': mapper}]", "must be called `steps`"),
        ("def cleanup(): pass", "nothing would call"),
        ("def pipeline(data): return data", "cannot have both"),
        ("steps = {'mapper': mapper, 'reducer': 'sum'}", "cannot have both"),
        ("reducer = 'sum'\nsteps = [{'mapper': mapper, 'reducer': 'sum'}]", "cannot have both"),
    ],
)
def test_a_name_that_would_be_ignored_is_refused(tmp_path, source, message):
    with pytest.raises(ringmr.BadInput, match=message):
        run_file(tmp_path, source)


@pytest.mark.parametrize(
    "source",
    [
        "from functools import reduce",
        "steps = 10",
        "def reduced(n): return n\nreduced(1)",
        "def cleanup(): pass\ndef setup(): cleanup()",
        "def pipeline(text): return text\ndef finalize(key, value): return pipeline(value)",
    ],
)
def test_a_name_with_another_use_is_left_alone(tmp_path, source):
    assert run_file(tmp_path, source) == RECORDS
