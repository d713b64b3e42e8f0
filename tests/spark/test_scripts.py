"""What a PySpark script relies on, beyond the values of its steps. Plain Python is the oracle."""

import bz2
import enum
import importlib
import json
import os
import pickle
import random
import subprocess
import sys
import zipfile
from collections import Counter
from dataclasses import dataclass
from itertools import chain
from operator import add

import pytest

from ringmr.spark import AccumulatorParam, SparkFiles, TaskContext
from ringmr.spark.errors import Py4JJavaError
from ringmr.spark.plan.files import FileSource
from ringmr.spark.sql import SparkSession
from ringmr.spark.tasks import reading


@dataclass(frozen=True, order=True)
class Cell:
    row: int


class Colour(enum.StrEnum):
    RED = "red"


class Gathering(AccumulatorParam):
    def zero(self, value):
        return []

    def addInPlace(self, value1, value2):
        value1 += value2
        return value1


def stages_of(ring):
    return [stage.name for stage in ring.last_job.status().stages]


@pytest.mark.slow
def test_a_script_runs_on_a_temporary_ring_with_no_pyspark(tmp_path):
    script = """
import sys
sys.modules["pyspark"] = sys.modules["py4j"] = None
from ringmr.spark import SparkContext
sc = SparkContext(appName="count")
sc.parallelize(["to be", "or not to be"], 2).flatMap(str.split).filter(lambda w: w == "be").foreach(print)
"""
    variables = os.environ | {"RINGMR_HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "be\nbe\n")
    assert not list(tmp_path.glob("ringmr-*"))


def test_steps_that_see_no_partitions_are_those_of_a_dataset(large_sc, ring, tmp_path):
    (tmp_path / "in.txt").write_text("a b a\nb a\n")
    counts = (
        large_sc.textFile(f"file:{tmp_path}/in.txt", 7)
        .flatMap(str.split)
        .map(lambda w: (w, 1))
        .reduceByKey(add)
    )
    assert counts.collectAsMap() == {"a": 3, "b": 2}
    assert stages_of(ring) == ["in.txt > flat_map > map", "reduce_by_key"]


def test_functions_are_frozen_when_their_stage_ends(any_sc):
    pairs, cached = any_sc.parallelize([(0, 0)]), any_sc.parallelize([0])
    for step in (1, 10, 100):
        pairs = pairs.mapValues(lambda value: value + step).reduceByKey(add)  # noqa: B023
        cached = cached.map(lambda value: value + step).cache()  # noqa: B023
    assert pairs.values().collect() == cached.collect() == [111]


def test_what_a_dataset_refuses_runs_as_in_spark(large_sc, tmp_path):
    cells = large_sc.parallelize([(Cell(n % 3), n) for n in range(9)])
    assert sorted(cells.reduceByKey(add).collect()) == [(Cell(0), 9), (Cell(1), 12), (Cell(2), 15)]
    assert large_sc.parallelize([[2], [1]]).sortBy(list).collect() == [[1], [2]]
    assert large_sc.parallelize([(1, 2, 3)]).mapValues(str).collect() == [(1, "2")]
    differences = large_sc.parallelize([(0, n) for n in (9, 3, 1, 20, 4, 2)], 2).reduceByKey(
        lambda a, b: a - b
    )
    assert differences.collect() == [(0, (9 - 3 - 1) - (20 - 4 - 2))]
    (tmp_path / "latin").write_bytes(b"caf\xe9\n\0\0\1\n")
    assert large_sc.textFile(tmp_path / "latin").collect() == ["caf\ufffd", "\0\0\1"]
    name = "dInoititrap"  # As in a package, where the pickle does not show it.
    asked = large_sc.parallelize(range(4), 2).map(lambda _: getattr(TaskContext.get(), name[::-1])())
    assert asked.collect() == [0, 0, 1, 1]


def test_values_may_be_of_a_class_from_the_scripts_own_module(sc, tmp_path, monkeypatch):
    (tmp_path / "own_points.py").write_text("import dataclasses\n@dataclasses.dataclass\nclass Point: x: int")
    monkeypatch.syspath_prepend(tmp_path)
    point = importlib.import_module("own_points").Point
    assert sc.parallelize([point(1), point(2)]).filter(lambda each: each == point(2)).collect() == [point(2)]


def test_keys_keep_their_types(sc):
    ((key, total),) = sc.parallelize([(Colour.RED, 1)] * 2).cache().reduceByKey(add).collect()
    assert (key.name, total) == ("RED", 2)


def test_json_lines_are_what_json_loads_gives(any_sc, tmp_path):
    lines = ['{"a": 123456789012345678901234567890}', "[1, 2.50]", '"\\ud83d\\ude00"', "null", "Infinity"]
    (tmp_path / "day=1").mkdir()
    for path, read in ((tmp_path / "in", tmp_path / "in"), (tmp_path / "day=1" / "in", tmp_path / "day=*")):
        path.write_text("\n".join(lines))
        assert any_sc.textFile(read).map(json.loads).collect() == list(map(json.loads, lines))


def test_accumulators_count_each_element_once(any_sc):
    seen, number = any_sc.accumulator([], Gathering()), any_sc.accumulator(0)

    def noted(n):
        seen.add([n])
        return n % 2, n

    pairs = any_sc.parallelize(range(6), 3).map(noted)
    for shuffled in (pairs.reduceByKey(add), pairs.sortByKey(), pairs.join(any_sc.parallelize([(0, 0)]))):
        seen.value, number.value = [], 0
        after = shuffled.map(lambda _: number.add(1))
        count = after.count()
        after.collect()
        assert (sorted(seen.value), number.value) == (list(range(6)), 2 * count)
    seen.value = []
    pairs.cache().count()
    assert pairs.zipWithIndex().glom().count() == 3
    assert seen.value == list(range(6))


@pytest.mark.slow
def test_a_task_that_dies_is_not_counted_twice(sc, tmp_path):
    total = sc.accumulator(0)

    def count_and_die_once(n):
        total.add(n)
        if n == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), 9)

    sc.range(10).foreach(count_and_die_once)
    assert total.value == 45 and (tmp_path / "died").exists()


def test_a_cache_of_random_values_stays_the_same_when_its_partitions_are_needed(large_sc, ring):
    drawn = large_sc.range(4).map(lambda n: (n, random.random())).reduceByKey(add).cache()
    assert sorted(drawn.collect()) == sorted(chain.from_iterable(drawn.glom().collect()))
    steady = large_sc.range(4).map(lambda n: (Cell(n).row, n)).reduceByKey(add).cache()
    assert steady.count() == 4 and not steady._node().cache.stored.cuts
    assert steady.glom().collect() == [[(0, 0), (2, 2)], [(1, 1), (3, 3)]]


def test_an_evicted_cache_is_computed_again(sc, ring):
    squares = sc.range(4).map(lambda n: n * n)
    squares.localCheckpoint()
    assert squares.sum() == 14
    ring.job(squares._stored_as().removeprefix("job:")).delete()
    assert squares.glom().collect() == [[0, 1], [4, 9]]


def test_each_line_is_in_one_partition_wherever_a_file_is_cut(tmp_path):
    text = b"\xef\xbb\xbfab\r\n\r\rc\n\n\xc3\xa9d\r\ne\r"
    (tmp_path / "in").write_bytes(text)
    for size in range(1, len(text) + 1):

        def divide(files, size=size):
            return [
                [files[0]._replace(start=at, stop=min(at + size, len(text)))]
                for at in range(0, len(text), size)
            ]

        parts = FileSource(tmp_path / "in", divide, reading.lines, {})._partitions
        found = [
            line for at in range(len(parts)) for line in reading.read_partition(reading.lines, parts, "", at)
        ]
        assert found == text.decode("utf-8-sig").splitlines()


def test_files_that_the_nodes_do_not_see_are_uploaded(sc, tmp_path):
    (tmp_path / "in").write_text("a\nb\nc\nd\ne\n")
    with open(tmp_path / "in") as file:
        only_here = f"/proc/self/fd/{file.fileno()}"
        assert sc.textFile(only_here, 2).glom().collect() == [["a", "b", "c"], ["d", "e"]]


def test_part_files(sc, tmp_path):
    both = sc.parallelize(["a\tb\nc", b"d", (1, "x")], 2) + sc.parallelize([], 1)
    both.saveAsTextFile(tmp_path / "out", "org.apache.hadoop.io.compress.BZip2Codec")
    parts = {each.name: bz2.decompress(each.read_bytes()) for each in (tmp_path / "out").glob("part-*")}
    assert parts == {
        "part-00000.bz2": b"a\tb\nc\n",
        "part-00001.bz2": b"d\n(1, 'x')\n",
        "part-00002.bz2": b"",
    }
    assert sc.textFile(f"{tmp_path}/out/part-0000{{1,9}}*").collect() == ["d", "(1, 'x')"]
    with pytest.raises(Py4JJavaError, match="already exists"):
        both.saveAsTextFile(tmp_path / "out")


@pytest.mark.slow
def test_files_on_s3(any_sc, s3):
    settings = {"endpoint": s3.options["endpoint_url"], "access.key": s3.options["key"]}
    settings["secret.key"] = s3.options["secret"]
    any_sc._conf.setAll((f"spark.hadoop.fs.s3a.{name}", value) for name, value in settings.items())
    folder = f"{s3.url}/out".replace("s3:", "s3a:")
    any_sc.range(6).saveAsTextFile(folder)
    assert any_sc.textFile(folder).map(int).sum() == 15
    assert any_sc.textFile(folder, 1).glom().collect() == [["0", "1", "2"], ["3", "4", "5"]]


@pytest.mark.slow
def test_added_modules_and_files(sc, tmp_path):
    with zipfile.ZipFile(tmp_path / "lib.zip", "w") as archive:
        archive.writestr("zipped_lib/__init__.py", "def twice(n): return 2 * n")
    (tmp_path / "factor").write_text("5")
    sc.addPyFile(tmp_path / "lib.zip")
    sc.addFile(tmp_path / "factor")
    (tmp_path / "factor").unlink()

    def scaled(n):
        from zipped_lib import twice

        with open(SparkFiles.get("factor")) as file:
            return twice(n) * int(file.read())

    assert sc.range(3).map(scaled).collect() == list(map(scaled, range(3))) == [0, 10, 20]


@pytest.mark.slow
def test_partitions_may_exceed_memory():
    import ringmr
    from ringmr.spark import SparkContext

    def pair(n):
        return Cell(n % 7 if n % 2 else n % 5000), f"{n * 7919 % 100_000:01500}"

    with ringmr.local(1, workers=1, memory="200MB") as ring, SparkContext("local", ring=ring) as sc:
        pairs = sc.range(100_000).map(pair)
        sizes = pairs.groupByKey().mapValues(lambda values: sum(1 for _ in values))
        assert sizes.collectAsMap() == Counter(pair(n)[0] for n in range(100_000))
        numbers = pairs.values().sortBy(int, ascending=False).map(int).glom()
        assert numbers.collect() == [list(reversed(range(100_000)))]


def test_errors_are_sparks(sc, tmp_path):
    with pytest.raises(Py4JJavaError, match=r"(?s)ZeroDivisionError.*1 / n"):
        sc.range(3).map(lambda n: 1 / n).collect()
    with pytest.raises(Py4JJavaError, match="Input path does not exist"):
        sc.textFile(tmp_path / "none").count()
    with pytest.raises(Py4JJavaError, match="differ in the length"):
        sc.range(4).zip(sc.range(5)).count()
    other = sc.range(2)
    with pytest.raises(pickle.PicklingError, match="RDD_TRANSFORM_ONLY_VALID_ON_DRIVER"):
        other.map(lambda _: other.count()).collect()
    assert sc.emptyRDD().reduceByKey(add).join(sc.emptyRDD()).sortByKey().glom().collect() == []


def test_what_is_missing_is_refused_by_name(sc):
    calls = {
        "saveAsSequenceFile": lambda: sc.range(1).saveAsSequenceFile("x"),
        "toDF": lambda: sc.range(1).toDF(),
        "newAPIHadoopFile": lambda: sc.newAPIHadoopFile("x"),
        "_jvm": lambda: sc._jvm,
        "SparkSession.read": lambda: SparkSession.builder.getOrCreate().read,
        "mllib": lambda: exec("from ringmr.spark import mllib"),
    }
    for name, call in calls.items():
        with pytest.raises(NotImplementedError, match=name):
            call()
