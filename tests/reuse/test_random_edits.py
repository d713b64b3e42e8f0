"""Random edits and appends. Each run with reuse must give what the same files give in plain Python."""

import random
import subprocess
import sys

import pytest

HELPERS = """
LIMIT = {imported}  # {comment}
def clipped(number):
    return min(number, 900 + LIMIT)
"""
JOB = """
# {comment}
import helpers, ringmr
SALT, DEEP, LATE = {salt!r}, {deep}, {late}

class Scale:
    def apply(self, number):
        return number * {method}

def inner(number):
    return number + DEEP

def outer(number):
    return inner(number)

def adder(amount):
    return lambda number: number + amount

add = adder({closure})

def mapper(key, line, offset={default}):
    ringmr.count("lines")
    number = Scale().apply(add(outer(helpers.clipped(int(line))))) + offset + {constant} + len(SALT)
    yield int(line) % 5, number + int(open("side.txt").read()) + int(ringmr.params["p"])

def reducer(key, numbers):
    return sum(numbers) * {reducer} + LATE
"""
# It runs the job's own functions, with nothing of ringmr's around them.
ORACLE = """
import collections, glob, sys, types
sys.modules["ringmr"] = types.SimpleNamespace(count=lambda name: None, params={"p": sys.argv[1]})
import job
groups = collections.defaultdict(list)
for path in glob.glob("data/*"):
    for line in open(path):
        for key, value in job.mapper(None, line):
            groups[key].append(value)
print(sorted((key, job.reducer(key, values)) for key, values in groups.items()))
"""
EARLY = ["imported", "deep", "method", "closure", "default", "constant", "side", "parameter"]
LATE = ["late", "reducer"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1))
def test_every_edit_misses_and_nothing_else_does(ring, name, tmp_path, seed):
    dice, lines, tasks = random.Random(seed), 0, 0
    knobs = dict.fromkeys([*EARLY, *LATE, "comment"], 1)
    (tmp_path / "data").mkdir()
    steps = [*knobs, "nothing", "append", "append"]
    for number, step in enumerate(["append", *dice.sample(steps, len(steps))]):
        if step == "append":
            (path := tmp_path / f"data/{number}.txt").write_text(
                "".join(f"{dice.randrange(1000)}\n" for _ in range(1500))
            )
            lines += 1500
            ring.put(name, path, append=True)
        elif step in knobs:
            knobs[step] += dice.randint(1, 9)
        (tmp_path / "helpers.py").write_text("\n" * knobs["comment"] + HELPERS.format(**knobs))
        (tmp_path / "job.py").write_text("\n" * knobs["comment"] + JOB.format(salt=name, **knobs))
        (tmp_path / "side.txt").write_text(str(knobs["side"]))
        options = {"files": [tmp_path / "side.txt"], "params": {"p": knobs["parameter"]}}
        job = ring.submit(name, file=tmp_path / "job.py", reuse=True, **options)
        oracle = [sys.executable, "-S", "-B", "-c", ORACLE, str(knobs["parameter"])]
        expected = subprocess.run(oracle, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
        assert (f"{sorted(job.result())}\n", job.counters) == (expected, {"lines": lines}), step
        mapping, reducing = job.status().stages
        assert mapping.reused == (0 if step in EARLY else tasks), (step, mapping)
        tasks = mapping.tasks
        assert bool(reducing.reused) == (step in ("comment", "nothing")), (step, reducing)
