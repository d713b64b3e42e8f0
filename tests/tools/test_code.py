"""What travels with a job, and that jobs which share a worker stay apart."""

import json
import os
import subprocess
import sys
import textwrap
import threading

import pytest

import ringmr


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


@pytest.fixture(scope="module")
def one_worker():
    with ringmr.local(1, workers=1) as ring:
        ring.put_records("one", [("k", "v")])
        yield ring


def result_of(ring, **job):
    return dict(ring.submit("one", **job).result())


def script_output(ring, folder):
    environment = {**os.environ, "RINGMR_URL": ring.urls[0], "RINGMR_TOKEN": ring.token}
    done = subprocess.run([sys.executable, "main.py"], cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_modules_beside_a_job_file_travel_and_are_never_stale(one_worker, tmp_path):
    job = """
        import importlib, top
        def mapper(key, value):
            from package.inner import read
            import spaced.part, json
            yield "all", (top.N, read(), spaced.part.N, importlib.import_module("named").N, json.N)
    """
    inner = """
        from importlib import resources
        def read():
            from . import sibling
            return sibling.N, resources.files(__package__).joinpath("data.txt").read_text()
    """
    write(tmp_path, {"job.py": job, "package/__init__.py": "", "package/inner.py": inner})
    write(tmp_path, {"top.py": "from deep import N", "unused.py": "not Python"})
    for n in (1, 2):  # The same sizes, within the same second.
        modules = ["deep.py", "named.py", "json.py", "package/sibling.py", "spaced/part.py"]
        write(tmp_path, dict.fromkeys(modules, f"N = {n}") | {"package/data.txt": str(n)})
        assert result_of(one_worker, file=tmp_path / "job.py") == {"all": (n, (n, str(n)), n, n, n)}


def test_a_scripts_modules_travel_however_they_are_used(one_worker, tmp_path):
    script = """
        import functools, json, ringmr, locked, shapes, state

        state.SCALE = 10

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        def setup():
            state.LOADED = 3

        def mapper(key, value):
            import late, state as again
            from shapes import Point
            yield "numbers", [late.N, state.scaled(), again.LOADED, locked.get(), fibonacci(30)]
            yield "point", Point(1)

        found = dict(ringmr.connect().submit("one", mapper, setup=setup).result())
        print(json.dumps([found["numbers"], found["point"] == shapes.Point(1)]))
    """
    files = {
        "main.py": script,
        "state.py": "SCALE = LOADED = 0\ndef scaled(): return SCALE * LOADED",
        "locked.py": "import threading\nLOCK = threading.Lock()\ndef get():\n  with LOCK: return 7",
        "shapes.py": "import dataclasses\n@dataclasses.dataclass\nclass Point:\n  x: int",
    }
    for n in (1, 2):
        write(tmp_path, files | {"late.py": f"N = {n}"})
        assert script_output(one_worker, tmp_path) == [[n, 30, 3, 7, 832040], True]


def test_a_script_may_use_the_decorators_of_functools(one_worker, tmp_path):
    script = """
        import functools, json, ringmr

        class Square:
            def __init__(self, side):
                self.side, self.times = side, 0

            @functools.cached_property
            def area(self):
                self.times += 1
                return self.side**2

            @functools.singledispatchmethod
            def scaled(self, by):
                return "?"

            @scaled.register
            def _(self, by: int):
                return self.side * by

        @functools.singledispatch
        def leaves(value):
            return 1

        @leaves.register
        def _(value: list):
            return sum(map(leaves, value))

        def mapper(key, value):
            square = Square(3)
            yield "numbers", [square.area, square.area, square.times, leaves([1, [2, [3, "four"]]])]
            yield "scaled", [square.scaled(2), square.scaled("2")]
            yield "square", Square(4)

        leaves([1])  # Its cache now leads back to itself.
        found = dict(ringmr.connect().submit("one", mapper).result())
        print(json.dumps([found["numbers"], found["scaled"], found["square"].area]))
    """
    write(tmp_path, {"main.py": script})
    assert script_output(one_worker, tmp_path) == [[9, 9, 1, 4], [6, "?"], 16]


def test_a_job_leaves_nothing_for_the_next(one_worker, tmp_path):
    first = f"""
        import os, sys, beside
        sys.path.append({str(tmp_path / "far")!r})
        import faraway
        os.environ["LEFT"] = "over"
        def mapper(key, value):
            os.chdir("/")
            yield "seen", os.environ["LEFT"]
    """
    write(tmp_path, {"job.py": first, "beside.py": "", "far/faraway.py": ""})

    def look(key, value):
        found = [name for name in ("beside", "faraway") if name in sys.modules]
        yield "seen", (found, os.environ.get("LEFT"), os.getcwd(), list(sys.path))

    before = result_of(one_worker, mapper=look)
    assert result_of(one_worker, file=tmp_path / "job.py") == {"seen": "over"}
    assert result_of(one_worker, mapper=look) == before
    assert before["seen"][:2] == ([], None)


def test_jobs_that_take_turns_keep_their_own_modules(ring, name, tmp_path):
    job = """
        def mapper(key, value):
            import helper
            yield "map", helper.NAME
        def reducer(key, values):
            import helper
            return {*values, helper.NAME}
    """
    ring.put_records(name, [(n, "x" * 1000) for n in range(1000)])
    for each in "abcd":
        write(tmp_path / each, {"job.py": job, "helper.py": f"NAME = {each!r}"})
    jobs = {each: ring.submit(name, file=tmp_path / each / "job.py") for each in "abcd"}
    assert {each: dict(job.result()) for each, job in jobs.items()} == {e: {"map": {e}} for e in "abcd"}


def test_values_from_other_workers_are_of_the_jobs_own_classes(ring, name, tmp_path):
    job = """
        import enum
        class Color(enum.Enum):
            RED = 1
        def mapper(key, value):
            from shapes import Point
            yield key % 20, (Point(1), Color.RED)
        def reducer(key, values):
            from shapes import Point
            return sum(point == Point(1) and color is Color.RED for point, color in values)
    """
    shapes = "import dataclasses\n@dataclasses.dataclass\nclass Point:\n  x: int"
    write(tmp_path, {"job.py": job, "shapes.py": shapes})
    ring.put_records(name, [(n, os.urandom(1000)) for n in range(1000)])
    assert dict(ring.submit(name, file=tmp_path / "job.py").result()) == dict.fromkeys(range(20), 50)


def test_an_unpicklable_object_is_named(one_worker):
    class Client:
        def __init__(self):
            self.guards = {"main": threading.Lock()}

    client = Client()

    def lookup(key):
        return client.guards[key]

    with pytest.raises(ringmr.BadInput, match=r"`lookup` uses `client.guards\['main'\]`, a _thread.lock"):
        one_worker.submit("one", lambda key, value: [(key, lookup(key))])
