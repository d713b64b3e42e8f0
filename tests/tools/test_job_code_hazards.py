"""Generators, child processes and coroutines in a job's code, where a fault would be silent."""

import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import pytest

import ringmr

RECORDS = 120_000  # Enough for a task on each node.
HEAD = "import functools, multiprocessing, random, numpy as np, ringmr\n"


@pytest.fixture
def drawn(ring, tmp_path):
    def run(source, helper=""):
        (tmp_path / "helper.py").write_text(HEAD + helper)
        (tmp_path / "job.py").write_text(f"{HEAD}{source}\ndef mapper(_, n):\n    yield n, draw(n)\n")
        job = ring.submit(f"range:{RECORDS}", file=tmp_path / "job.py")
        numbers = {n: number for n, number in job.result() if number is not None}
        assert job.status().stages[0].tasks > 1
        return numbers

    return run


@pytest.mark.parametrize(
    "source",
    [
        "def draw(n):\n    import helper\n    return helper.dice.random()",
        "dice = None\ndef draw(n):\n    global dice\n    dice = dice or random.Random(1)\n"
        "    return [dice.random() for _ in range(1 + n % 7)][0]",
        "dice = functools.cache(np.random.default_rng)\ndraw = lambda n: dice(1).random()",
        "dice = functools.cache(np.random.RandomState)\ndraw = lambda n: dice(1).random()",
        "def endless():\n    dice = random.Random(1)\n    while True:\n        yield dice.random()\n"
        "numbers = endless()\ndraw = lambda n: next(numbers)",
        "dice = random.Random(1)\ndef throw():\n    return dice.random()\n"
        "def setup():\n    global pool\n    pool = multiprocessing.get_context('fork').Pool(1)\n"
        "draw = lambda n: None if n % 1000 else pool.apply(throw)",
        "seeds = np.random.SeedSequence(1)\n"
        "draw = lambda n: None if n % 1000 else np.random.default_rng(seeds.spawn(1)[0]).random()",
        "bits = np.random.PCG64(1)\ndraw = lambda n: bits.random_raw() >> 8",
    ],
)
@pytest.mark.slow
def test_copies_of_a_generator_are_refused_wherever_it_is_kept(drawn, source):
    with pytest.raises(ringmr.JobFailed, match="copies of the random generator"):
        drawn(source, helper="dice = random.Random(1)")


def test_a_module_that_seeds_as_it_is_imported_repeats_nothing(drawn):
    source = "def draw(n):\n    import helper\n    return random.random(), np.random.random()"
    numbers = drawn(source, helper="random.seed(1)\nnp.random.seed(1)")
    assert [len(set(each)) for each in zip(*numbers.values(), strict=True)] == [RECORDS] * 2


@pytest.mark.parametrize(
    "source",
    [
        "def draw(n):\n    global dice\n    dice = random.Random(1)\n    return dice.random()",
        "def draw(n):\n    dice = random.Random(1)\n    import helper\n    return dice.random()",
        "def draw(n):\n    import helper\n    return helper.constant",
    ],
)
def test_a_generator_for_one_record_or_one_constant_is_no_fault(drawn, source):
    numbers = drawn(source, helper="dice = random.Random(1)\nconstant = dice.random()")
    assert set(numbers.values()) == {random.Random(1).random()}


@dataclass
class Square:
    area: int


def set_offset(value):
    global offset
    offset = value


def square(side):
    ringmr.count("sides", side)
    return Square(side * side + offset)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pool_runs_the_jobs_functions_and_counts(ring, method):
    def mapper(key, _):
        with ProcessPoolExecutor(1, multiprocessing.get_context(method), set_offset, (100,)) as pool:
            yield key, list(pool.map(square, [2, 3])) == [Square(104), Square(109)]

    job = ring.submit("range:1", mapper)
    assert (list(job.result()), job.counters) == ([(0, True)], {"sides": 5})


def test_a_spawned_pool_runs_a_job_files_functions(ring, tmp_path):
    def run(start):
        (tmp_path / "job.py").write_text(
            f"{HEAD}def scaled(n):\n    return n * ringmr.params['by']\n"
            "def setup():\n    global pool\n    pool = multiprocessing.get_context('spawn').Pool(1)\n"
            f"def mapper(key, n):\n    yield key, pool.apply(scaled, [n])\n{start}"
        )
        return dict(ring.submit("range:3", file=tmp_path / "job.py", params={"by": 7}).result())

    assert run("") == {0: 0, 1: 7, 2: 14}
    with pytest.raises(ringmr.RingError, match="start them in `setup"):
        run("setup()")


def test_a_coroutine_for_a_later_record_fails_the_job(ring):
    async def check():
        return False

    def pipeline(numbers):
        return numbers.filter(lambda each: each in (0, (0, 0)) or check())

    with pytest.raises(ringmr.JobFailed, match=r"check\(\) was called and never awaited"):
        pipeline(ring.range(3)).collect()
    with pytest.raises(ringmr.JobFailed, match="never awaited"):
        ringmr.run_inline(enumerate(range(3)), pipeline=pipeline)
