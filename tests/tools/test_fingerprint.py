"""A fingerprint changes with all that a function can reach, and with nothing else."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from ringmr.shipping.fingerprint import fingerprint

# Each «old|new» is one edit that must be noticed.
JOB = '''
import decimal, enum, functools, re, threading, typing
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass, field
from pathlib import Path
from random import random
import numpy as np
import helpers
import fake_package

decimal.getcontext().prec = «5|6»
STOP = {"a", "the", "of", «"and"|"or"», ("x", 1)}
RATE = «1|1.0»
ZERO = «0.0|-0.0»
TABLE = {«"a": 1, "b": 2|"b": 2, "a": 1»}
NESTED = defaultdict(list, a=[{"deep": [«1|2»]}])
WEIGHTS = np.arange(10_000.0)[::2] * «1|2»
WORD = re.compile(«"a+"|"b+"», «re.I|re.M»)
HERE = Path(__file__).name
LOCK = threading.Lock()
LIMIT = «3|4»
Point = namedtuple("Point", «"x y"|"y x"»)
UNUSED = "not reached"
UNUSED_WORD = re.compile("not reached".upper())
BEFORE = np.seterr(over=«"raise"|"ignore"»)
def restore(): return np.seterr(**BEFORE), UNUSED_WORD

class Colour(enum.Enum):
    RED = «1|3»
    BLUE = 2
COLOURS = {Colour.RED, Colour.BLUE}

class Base:
    factor = «2|3»
    def scaled(self): return self.factor * «10|11»
    @property
    def size(self): return «1|2»
    @staticmethod
    def make(): return «1|2»
    @functools.cached_property
    def slow(self): return «1|2»
    def __getstate__(self): return {}

@dataclass
class Model(Base):
    bias: float = «0.5|0.6»
    tags: typing.Optional[list[str]] = field(default_factory=«list|set»)
MODEL = Model(«1|2»)

@functools.cache
def cached(n): return n + RATE + «1|2»

@functools.singledispatch
def shown(value): return ""
@shown.register
def _(value: int): return «"int"|"number"»

def second(x): return x * ZERO if x else first(x - «1|2»)
def first(x, default=«1|2», *, keyword=«"a"|"b"»): return second(x) «+|-» default

def adder(n):
    return lambda x: x + n
add = adder(«1|2»)
twice, thrice = (lambda x: 2 * x), (lambda x: 3 * x)
STEPS = [«twice, thrice|thrice, twice»]
part = functools.partial(max, key=«len|abs»)

def mapper(key, value):
    """«Counts|Sums»"""
    import lazy
    class Local:
        size = «1|2»
    with LOCK:
        used = [STOP, TABLE, NESTED, WEIGHTS, WORD.findall, HERE, Point, COLOURS, MODEL, cached, shown]
    value.query("x > @LIMIT")
    used += add, STEPS, part, np.«sum|mean», random(), fake_package.f
    return [first(x) for x in used], helpers.clean(value)

def last_step(value):
    return value + 1
'''
FILES = {
    "job.py": JOB,
    "helpers.py": "import os\nos.environ['TZ'] = «'UTC'|'EST'»\nCUT = «1|2»\n"
    "def clean(text): return text[CUT:]\ndef other(): return 'not reached'\n",
    "lazy.py": "import lazier\nVALUE = «1|2»\n",
    "lazier.py": "VALUE = «1|2»\n",
    "site-packages/fake_package.py": "def f(): pass\n",
    "site-packages/other_name.dist-info/RECORD": "fake_package.py,,\n",
    "site-packages/other_name.dist-info/METADATA": "Name: a\nVersion: «1.0|1.1»\nRequires-Dist: below>=1\n",
    "site-packages/below.dist-info/METADATA": "Name: below\nVersion: «2.0|2.1»\n",
}
# A fork for each folder, so that each is loaded as a worker would load it.
DRIVER = """
import json, os, sys
import numpy, importlib.metadata
from ringmr.shipping.fingerprint import fingerprint
for folder in sys.argv[1:]:
    if os.fork() == 0:
        sys.path[:0] = [folder, folder + "/site-packages"]
        found = fingerprint(__import__("job").mapper, folder=folder)
        print(json.dumps([found.digest, found.parts, found.obstacle]), flush=True)
        os._exit(0)
    os.wait()
"""


def written(folder, edit=-1, change=lambda text: text):
    """With the numbered edit made."""
    number = 0
    for name, template in FILES.items():
        first, *rest = template.split("«")
        for piece in rest:
            choices, after = piece.split("»")
            first += choices.split("|")[number == edit] + after
            number += 1
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(change(first) if name.endswith(".py") else first)
    return folder


def fingerprints(folders, hash_seed):
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    command = [sys.executable, "-c", DRIVER, *map(str, folders)]
    lines = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    found = list(map(json.loads, lines))
    assert [obstacle for _, _, obstacle in found] == [None] * len(folders)
    return found


@pytest.mark.slow
def test_each_edit_gives_another_digest(tmp_path):
    edits = [piece.split("»")[0] for template in FILES.values() for piece in template.split("«")[1:]]
    (base, *_), *others = fingerprints([written(tmp_path / str(at), at) for at in range(-1, len(edits))], 1)
    assert [edit for edit, (digest, *_) in zip(edits, others, strict=True) if digest == base] == []


def test_comments_places_and_unreached_code_change_nothing_and_parts_say_what_did(tmp_path):
    def commented(text):
        return "# New.\n\n" + text.replace("\ndef ", "\n# A comment.\ndef ").replace(
            ":\n    i", ":  # So.\n    i"
        )

    def elsewhere(text):
        return text.replace("not reached", "edited").replace("value + 1", "value + 2")

    (base,) = fingerprints([written(tmp_path / "base")], 1)
    changes = [str, commented, elsewhere, lambda text: text.replace("RATE = 1", "RATE = 2")]
    *same, edited = fingerprints([written(tmp_path / str(n), -1, each) for n, each in enumerate(changes)], 2)
    assert same == [base] * 3
    assert [name for name, digest in edited[1].items() if base[1][name] != digest] == ["global RATE"]


@pytest.mark.parametrize("finding", ["importlib.import_module(name)", "sys.modules[name]"])
def test_a_module_that_is_found_by_a_computed_name_counts(tmp_path, finding):
    for rate in "12":
        (folder := tmp_path / rate).mkdir()
        (folder / "job.py").write_text("import finder, rules\ndef mapper(name, _): return finder.rate(name)")
        (folder / "finder.py").write_text(f"import importlib, sys\ndef rate(name): return {finding}.RATE")
        (folder / "rules.py").write_text(f"RATE = {rate}")
    one, again, other = fingerprints([tmp_path / "1", tmp_path / "1", tmp_path / "2"], 1)
    assert one[0] == again[0] != other[0]


def test_values_that_pickle_alike_or_compare_equal_still_differ():
    shared, cycle = [], []
    cycle.append(cycle)
    values = [1, 1.0, True, "1", b"1", (1,), [1], {1}, frozenset([1]), {1: 1}, ((), ()), (((),),), cycle]
    values += [[shared, shared], [[], []], ("a", "b"), ("ab",), bytearray(b"1"), Path("1"), None, [[]]]
    assert len({fingerprint(value).digest for value in values}) == len(values)


def test_a_path_in_the_jobs_folder_counts_without_that_folder():
    def of(folder, name):
        return fingerprint(Path(folder, name), [f"{folder}/{name}"], folder=folder).digest

    assert of("/tmp/a", "x") == of("/var/b", "x") != of("/tmp/a", "y")


def test_a_long_chain_of_calls_is_followed_to_its_end():
    def chain(last):
        source = "".join(f"def f{n}(): return f{n + 1}()\n" for n in range(1500))
        exec(f"{source}def f1500(): return {last}", names := {})
        return fingerprint(names["f0"]).digest

    assert chain(1) == chain(1) != chain(2)


def test_what_cannot_be_compared_is_named():
    numbers = (n for n in range(3))
    found = fingerprint(lambda: next(numbers))
    assert not found.digest
    assert "variable numbers" in found.obstacle and "generator" in found.obstacle


def test_an_object_may_say_what_stands_for_it():
    class Handle:
        def __init__(self, content):
            self.content, self.thread = content, threading.local()

        def __ringmr_fingerprint__(self):
            return self.content

    assert fingerprint(Handle(1)).digest == fingerprint(Handle(1)).digest != fingerprint(Handle(2)).digest
