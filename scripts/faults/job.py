"""A job that sleeps instead of computing, so that few cores can stand in for many machines.

Its result holds every value in input order, so nothing can be lost, doubled or moved unseen.
"""

import os
import random
import time
from collections.abc import Iterator, Sequence

from ringmr import count, params


def visit(stage: str, number: int) -> None:
    """Leave a side effect, and take the time that the record is meant to take. A node leads its session."""
    with open(params["trail"], "a") as trail:
        trail.write(f"{stage} {number} {os.getsid(0)} {os.getpid()} {time.time()}\n")
    count(stage)
    while os.path.exists(f"{params['trail']}.hold-{stage}-{number}"):
        time.sleep(0.01)
    time.sleep(params[f"{stage}_seconds"] * (10 if os.getsid(0) == params["slow_pid"] else 1))


def mapper(path: str, line: str) -> Iterator[tuple[int, str]]:
    number = int(line.split()[0])
    visit("map", number)
    for key in (number, number * 7 + 3):
        yield random.randrange(params["keys"]) if params["random_keys"] else key % params["keys"], line


def reducer(key: int, lines: Sequence[str]) -> list[str]:
    visit("reduce", key)
    return list(lines)
