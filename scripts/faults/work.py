"""Input for the sleeping job, the answer that a plain loop gives, and the trail that a run leaves."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from faults.nodes import Node
from faults.rig import Rig
from ringmr.client.sync.job import Job
from ringmr.client.sync.ring import Ring

JOB_FILE = Path(__file__).with_name("job.py")


class Visit(NamedTuple):
    number: int  # Of the record, or the key.
    pid: int  # Of the node.
    worker: int
    time: float


@dataclass
class Work:
    rig: Rig
    records: int
    map_seconds: float = 0  # For each record.
    reduce_seconds: float = 0  # For each key.
    keys: int = 24
    line_bytes: int = 2000  # Enough for input, shuffle and result to be files rather than part of a message.
    files: int = 1
    random_keys: bool = False
    slow_node: Node | None = None  # Each record takes ten times as long there.

    def __post_init__(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="work-", dir=self.rig.folder))
        self.name, self.input, self._trail = folder.name, folder / "input", folder / "trail"
        random = Random(self.records)
        self.lines = [f"{n} {random.randbytes(self.line_bytes // 2).hex()}" for n in range(self.records)]
        self.input.mkdir()
        self._trail.touch()
        for file in range(self.files):
            lines = self.lines[self.records * file // self.files : self.records * (file + 1) // self.files]
            (self.input / f"{file:05}.txt").write_text("".join(f"{line}\n" for line in lines))

    def put(self) -> None:
        self.rig.ring.put(self.name, self.input)

    def submit(self, ring: Ring | None = None, **options: Any) -> Job:
        if not (in_place := options.get("in_place")) and not self.rig.ring.find(self.name):
            self.put()
        params = {
            "trail": str(self._trail),
            "map_seconds": self.map_seconds,
            "reduce_seconds": self.reduce_seconds,
            "keys": self.keys,
            "random_keys": self.random_keys,
            "slow_pid": self.slow_node and self.slow_node.process.pid,
        }
        source = self.input if in_place else self.name
        return (ring or self.rig.ring).submit(source, file=JOB_FILE, params=params, **options)

    def check(self, pairs: Iterable[Sequence[Any]]) -> None:
        """Raises AssertionError unless a sequential run could give these pairs."""
        found = sorted(map(tuple, pairs))
        expected = defaultdict(list)
        for number, line in enumerate(self.lines):
            expected[number % self.keys].append(line)
            expected[(number * 7 + 3) % self.keys].append(line)
        if self.random_keys:
            exact = len(dict(found)) == len(found) and sorted(
                line for _, lines in found for line in lines
            ) == sorted(self.lines * 2)
        else:
            exact = found == sorted(expected.items())
        if not exact:
            raise AssertionError("the result differs from that of a plain loop")

    def visits(self, stage: str = "map") -> list[Visit]:
        rows = [line.split() for line in self._trail.read_text().split("\n")[:-1]]
        return [
            Visit(int(row[1]), int(row[2]), int(row[3]), float(row[4])) for row in rows if row[0] == stage
        ]

    def node_of(self, visit: Visit) -> Node:
        return next(node for node in self.rig.nodes if node.process.pid == visit.pid)

    def await_visits(self, count: int, stage: str = "map") -> list[Visit]:
        """Until that many different records have been begun."""
        until(lambda: len({visit.number for visit in self.visits(stage)}) >= count)
        return self.visits(stage)

    def await_visit(self, number: int, stage: str = "map") -> Visit:
        until(lambda: any(visit.number == number for visit in self.visits(stage)))
        return next(visit for visit in self.visits(stage) if visit.number == number)

    def first_visit_by(self, node: Node) -> Visit:
        until(lambda: any(visit.pid == node.process.pid for visit in self.visits()))
        return next(visit for visit in self.visits() if visit.pid == node.process.pid)

    @contextmanager
    def holding(self, stage: str, number: int) -> Iterator[None]:
        """Whichever task reaches that record waits there, so the job cannot end before a fault does."""
        gate = self._trail.with_suffix(f".hold-{stage}-{number}")
        gate.touch()
        try:
            yield
        finally:
            gate.unlink()


def until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds:g} s")
        time.sleep(0.01)
