"""No job changes another's answer, and no answer depends on how many processes shared the work."""

import gzip
import os
import random
import sys
from random import random as hidden_draw

import numpy as np
import psutil
import pytest
from numpy.random import rand as hidden_numpy_draw

import ringmr
from ringmr import machine
from ringmr.shipping.packing import pack
from ringmr.shipping.purity import is_pure_source
from support.interfaces import eventually

LIBRARY = """
import os, random, time
import numpy
with open({imports!r}, "a") as file:
    file.write("x")
chooser, numpy_chooser, fixed = random.Random(), numpy.random.default_rng(), random.Random(1)
setting = os.environ.get("SETTING")
os.environ["LIBRARY_WAS_IMPORTED"] = "yes"
"""
THREADED = """
import threading, time
thread = threading.Thread(target=time.sleep, args=(600,), daemon=True)
thread.start()
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries") / "site-packages"
    folder.mkdir()
    (folder / "heavy_library.py").write_text(LIBRARY.format(imports=str(folder / "imports")))
    (folder / "threaded_library.py").write_text(THREADED)
    (folder / "imports").touch()
    return folder


@pytest.fixture(scope="module")
def one(site):
    """A single worker, so that every job would meet what the one before it left."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_STORAGE_KEY", "MEANT_API_KEY"):
            patch.setenv(name, "hush")
        patch.setenv("DATABASE_URL", "postgres://user:hush@localhost/db")
        patch.setenv("TOKENIZERS_PARALLELISM", "false")
        patch.setenv("RINGMR_JOB_ENV", "MEANT_*")
        ring = ringmr.local(1, workers=1)
    with ring:
        yield ring


def value_of(ring, function):
    return ring.range(1).map(lambda _: function()).collect()[0]


def state():
    import datetime
    import decimal
    import json
    import threading

    print("stdout is open")
    with np.errstate(divide=None):
        numpy_mode = np.geterr()["divide"]
    return [
        str(decimal.Decimal("1234.56") * 3),
        str(datetime.datetime.fromtimestamp(86000)),
        numpy_mode,
        json.dumps(1),
        sys.getrecursionlimit(),
        os.getcwd(),
        os.umask(0o22),
        "stray" in [thread.name for thread in threading.enumerate()],
    ]


@pytest.mark.parametrize(
    "mischief",
    [
        "import decimal; decimal.getcontext().prec = 3",
        "import os, time; os.environ['TZ'] = 'JST-9'; time.tzset()",
        "import numpy; numpy.seterr(all='raise')",
        "import json; json.dumps = lambda value: 'patched'",
        "import os, sys; sys.setrecursionlimit(500); os.chdir('/'); os.umask(0)",
        "import os; os.close(1); os.close(2)",
        "import sys; sys.stdout.close()",
        "import threading, time; threading.Thread(target=time.sleep, args=[99], name='stray').start()",
    ],
)
def test_a_job_leaves_nothing_for_the_next(one, mischief):
    before = value_of(one, state)
    assert value_of(one, lambda: exec(mischief)) is None
    assert value_of(one, state) == before


def test_loading_a_job_file_leaves_nothing_for_the_next(one, tmp_path):
    (tmp_path / "a.py").write_text("import json\njson.marked = True\nreducer = 'count'")
    (tmp_path / "b.py").write_text("import json\nassert not hasattr(json, 'marked')\nreducer = 'count'")
    for name in ("a.py", "b.py"):
        assert list(one.submit("range:1", file=tmp_path / name).result()) == [(0, 1)]


@pytest.mark.parametrize(("ending", "status"), [("sys.exit(3)", 3), ("1 / 0", 1), ("pass", 0)])
def test_a_forked_child_ends_as_in_python_and_adds_nothing(one, ending, status):
    def forks(number):
        if (child := os.fork()) == 0:
            exec(ending, {"sys": sys})
            return "the child's"
        return number, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert one.range(5).map(forks).collect() == [(number, status) for number in range(5)]
    assert [value_of(one, lambda n=n: n) for n in range(3)] == [0, 1, 2]


def test_a_reply_to_no_request_is_not_taken_for_an_answer(one):
    def writes_to_every_socket():
        for descriptor in os.listdir("/proc/self/fd"):
            path = f"/proc/self/fd/{descriptor}"
            if os.path.exists(path) and os.readlink(path).startswith("socket:"):
                os.write(int(descriptor), bytes(64))

    with pytest.raises(ringmr.JobFailed, match="wrote to its link"):
        value_of(one, writes_to_every_socket)
    assert value_of(one, lambda: 7) == 7


def test_a_jobs_processes_end_with_it(one):
    def starts_a_program():
        import subprocess

        return os.getpid(), subprocess.Popen(["sleep", "60"]).pid

    pids = value_of(one, starts_a_program)
    eventually(lambda: all(map(has_ended, pids)))


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_and_their_programs_die_with_the_node_even_in_c_code(tmp_path):
    def stuck(_, mark=tmp_path / "pids"):
        import ctypes
        import subprocess

        import pyarrow  # noqa: F401  So that the worker comes from a template's template.

        mark.write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '60']).pid}")
        ctypes.PyDLL(None).sleep(60)

    with ringmr.local(1, workers=1) as ring:
        ring.range(1).map(stuck).submit()
        eventually(lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text())
        family = [each.pid for each in psutil.Process(ring.nodes[0].pid).children(recursive=True)]
        assert set(map(int, (tmp_path / "pids").read_text().split())) < set(family)
        ring.nodes[0].kill()
        eventually(lambda: all(map(has_ended, family)))


def test_a_node_replaces_templates_that_were_killed(one):
    for process in psutil.Process(one.nodes[0].pid).children(recursive=True):
        process.kill()
    assert value_of(one, lambda: 7) == 7


def test_jobs_get_no_secrets_unless_they_are_named(one):
    variables = value_of(one, lambda: dict(os.environ))
    assert [name for name, value in variables.items() if "hush" in value] == ["MEANT_API_KEY"]
    assert one.token not in variables.values()
    assert variables["TOKENIZERS_PARALLELISM"] == "false"


def test_a_loop_of_jobs_imports_a_library_once_and_other_jobs_never_see_it(one, site):
    def draws():
        import heavy_library as library

        return library.chooser.random(), library.numpy_chooser.random(), library.fixed.random()

    value_of(one, draws)
    imports = (site / "imports").read_text()
    own, numpys, fixed = map(set, zip(*(value_of(one, draws) for _ in range(4)), strict=True))
    assert (site / "imports").read_text().count("x") <= len(imports) + 1
    assert (len(own), len(numpys), fixed) == (4, 4, {random.Random(1).random()})
    assert value_of(one, lambda: os.environ.get("LIBRARY_WAS_IMPORTED")) is None


def test_a_variable_that_is_set_before_an_import_is_seen_by_the_library(one):
    def configured():
        os.environ["SETTING"] = "mine"
        import heavy_library

        return heavy_library.setting

    assert [value_of(one, configured) for _ in range(2)] == ["mine", "mine"]


def test_a_library_on_the_jobs_own_search_path_comes_before_the_installed_one(one, tmp_path):
    (tmp_path / "heavy_library.py").write_text("setting = 'vendored'")
    folder = str(tmp_path)

    def vendored():
        sys.path.insert(0, folder)
        import heavy_library

        return heavy_library.setting

    assert [value_of(one, vendored) for _ in range(2)] == ["vendored", "vendored"]


def test_what_a_job_writes_itself_is_not_lost(one, tmp_path):
    (job := tmp_path / "job.py").write_text(
        f"""
import atexit, gzip, pathlib

def setup():
    global text, packed
    text, packed = open("{tmp_path}/text", "w"), gzip.open("{tmp_path}/packed.gz", "wt")
    atexit.register(pathlib.Path("{tmp_path}/at-exit").touch)

def mapper(key, value):
    text.write("x"), packed.write("x")
    yield key, value
"""
    )
    one.submit("range:5", file=job).wait()
    assert (tmp_path / "text").read_text() == "xxxxx"
    eventually((tmp_path / "at-exit").exists)
    eventually(lambda: (tmp_path / "packed.gz").read_bytes().endswith((5).to_bytes(4, "little")))
    assert gzip.decompress((tmp_path / "packed.gz").read_bytes()) == b"xxxxx"


@pytest.mark.parametrize(
    ("source", "pure"),
    [
        ("import re, math\nf = lambda line: [math.sqrt(len(word)) for word in re.split(' ', line)]", True),
        ("from typing import Any\ndef f(x: Any, y: list[int] | None = None) -> str: return str(x)", True),
        ("import json\ndef f(x): json.dumps = None", False),
        ("import json\nf = lambda x: setattr(json, 'dumps', None)", False),
        ("import json\nf = lambda x: json.__dict__.clear()", False),
        ("import decimal\nf = lambda x: decimal.setcontext(x)", False),
        ("from os import chdir\nf = lambda x: chdir(x)", False),
        ("def f(x):\n    import os", False),
        ("f = lambda x: open(x)", False),
        ("f = lambda x: eval(x)", False),
        ("import os\nf = lambda x, hidden=[os.umask]: hidden[0](x)", False),
    ],
)
def test_only_code_that_cannot_change_its_process_is_pure(source, pure):
    exec(source, names := {"__name__": "__main__"})
    assert (is_pure_source(source), pack(names["f"]).pure) == (pure, pure)


def test_a_loop_of_pure_jobs_forks_no_worker(one):
    def workers():
        assert one.range(3).map(lambda number: number + 1).reduce("sum") == 6
        return {each.pid for each in psutil.Process(one.nodes[0].process.pid).children(recursive=True)}

    eventually(lambda: workers() == workers() == workers() == workers())


def test_a_library_that_starts_a_thread_has_it_in_every_job(one):
    def has_thread():
        import threaded_library

        return threaded_library.thread.is_alive()

    assert [value_of(one, has_thread) for _ in range(3)] == [True] * 3


DRAWS = 120_000  # Enough for a task on each node.


@pytest.mark.parametrize("draw", [hidden_draw, hidden_numpy_draw, lambda: random.random()])
def test_hidden_generators_differ_in_every_task(ring, draw):
    job = ring.submit(f"range:{DRAWS}", lambda *_: [(draw(), 1)], "sum", setup=seed_both)
    assert sum(1 for _ in job.result()) == DRAWS
    assert job.status().stages[0].tasks > 1


def seed_both():
    random.seed(0)
    np.random.seed(0)


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
def test_copies_of_another_generator_fail_the_job_by_name(ring, make):
    dice = make(1)
    with pytest.raises(ringmr.JobFailed, match=r"copies of the random generator `dice`.*inside the function"):
        ring.range(DRAWS).map(lambda _: dice.random()).count()
    assert value_of(ring, lambda: dice.random()) == make(1).random()  # One task has the only copy in use.


def test_a_generator_that_is_unused_or_seeded_for_each_record_is_no_fault(ring):
    dice, unused = random.Random(1), np.random.default_rng(1)

    def throw(number):
        assert unused is not None
        dice.seed(number)
        return dice.randrange(6) if number % 100 == 0 else 0

    job = ring.range(DRAWS).map(lambda number: throw(number) if number % 100 == 0 else 0)
    assert job.reduce("sum") == sum(random.Random(number).randrange(6) for number in range(0, DRAWS, 100))


def test_generators_of_a_job_file(ring, tmp_path):
    def run(made):
        job = f"import random\nsalt, dice = random.random(), {made}\n"
        (tmp_path / "job.py").write_text(job + "def mapper(*_):\n    yield salt, dice.random()\n")
        return list(ring.submit(f"range:{DRAWS}", file=tmp_path / "job.py").result())

    salts, numbers = zip(*run("random.Random()"), strict=True)
    assert (len(set(salts)), len(set(numbers))) == (1, DRAWS)
    with pytest.raises(ringmr.JobFailed, match="generator `dice`"):
        run("random.Random(1)")


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/pods/one\n",
            {
                "pods/memory.max": "700000000",
                "pods/one/memory.max": "max",
                "pods/one/cpu.max": "50000 100000",
            },
        ),
        (
            "4:memory:/docker/unseen\n2:cpu,cpuacct:/docker/unseen\n0::/\n",
            {
                "memory/memory.limit_in_bytes": "700000000",
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_a_node_takes_its_cgroups_size(tmp_path, groups, files):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(groups)
    assert machine.cores(tmp_path) == len(os.sched_getaffinity(0))
    assert machine.memory(tmp_path) == psutil.virtual_memory().total
    for name, text in files.items():
        (path := tmp_path / "sys/fs/cgroup" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert (machine.cores(tmp_path), machine.memory(tmp_path)) == (1, 700_000_000)
