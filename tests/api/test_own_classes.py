"""Values whose classes are in a module that only the client has."""

import importlib
import sys

import pytest

SHAPES = """
import enum, threading
from dataclasses import dataclass

lock = threading.Lock()

class Color(enum.Enum):
    RED = 1

@dataclass
class Square:
    side: int
    color: Color = Color.RED

    def area(self):
        return self.side**2

class Guarded:
    def is_locked(self):
        return lock.locked()
"""


@pytest.fixture
def shapes(tmp_path, monkeypatch):
    (tmp_path / "own_shapes.py").write_text(SHAPES)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("own_shapes")
    del sys.modules["own_shapes"]


def test_from_items(ring, shapes):
    kind = shapes.Square
    squares = [kind(side) for side in range(3)]
    seen = ring.from_items(squares).map(lambda each: (each.area(), isinstance(each, kind), each))
    assert seen.collect() == [(each.area(), True, each) for each in squares]


def test_put_records(ring, shapes):
    ring.put_records("own-squares", [("a", shapes.Square(3))], overwrite=True)
    assert ring.dataset("own-squares").map_values(lambda each: each.area()).collect() == [("a", 9)]
    importlib.reload(shapes)  # A later program has classes of its own by these names.
    assert list(ring.records("own-squares")) == [("a", shapes.Square(3))]


def test_a_class_that_cannot_be_copied_is_stored_by_name(ring, shapes):
    ring.put_records("own-guarded", [("a", shapes.Guarded())], overwrite=True)
    assert [type(each) for _, each in ring.records("own-guarded")] == [shapes.Guarded]
