"""A PySpark script of seeded random pipelines: `random_script.py MODULE FOLDER SEEDS [SETTING=VALUE...]`.

It prints what each pipeline gave, as JSON. MODULE is `pyspark` or `ringmr.spark`, and nothing else differs.
Every step takes pairs of a key and an int, and gives such pairs.
"""

import gzip
import importlib
import json
import math
import operator
import random
import sys
import tempfile
import zlib
from pathlib import Path

KEYS = {
    "int": lambda n: n * 7 - 20,
    "str": lambda n: f"k{n}é",
    "tuple": lambda n: (n % 3, f"t{n}", None),
    "float": lambda n: n / 4,
}


def digest(value):
    return zlib.crc32(repr(value).encode()) % 1000


def flattened(rdd):
    return rdd.map(lambda both: (both[0][0], digest(both)))


def by_sides(rdd):
    return rdd.mapValues(lambda sides: digest([sorted(side) for side in sides]))


def with_index(index, pairs):
    return ((key, value + 10 * index + at) for at, (key, value) in enumerate(pairs))


def combined(rdd, n):
    lists = rdd.combineByKey(lambda v: [v], lambda vs, v: [*vs, v], operator.add, n)
    return lists.mapValues(lambda values: digest(sorted(values)))


def with_task(rdd, spark):
    return rdd.map(lambda pair: (pair[0], pair[1] + spark.TaskContext.get().partitionId()))


# Each is given the RDD, a maker of others, a number of partitions or None, a seed and the module.
STEPS = {
    "map": lambda r, o, n, s, m: r.map(lambda pair: (pair[0], pair[1] * 3 % 50)),
    "filter": lambda r, o, n, s, m: r.filter(lambda pair: (pair[1] + s) % 4),
    "flatMap": lambda r, o, n, s, m: r.flatMap(lambda pair: [pair] * (pair[1] % 3)),
    "mapValues": lambda r, o, n, s, m: r.mapValues(lambda value: value + s),
    "flatMapValues": lambda r, o, n, s, m: r.flatMapValues(lambda value: range(value % 3)),
    "withIndex": lambda r, o, n, s, m: r.mapPartitionsWithIndex(with_index, s % 2 == 0),
    "taskContext": lambda r, o, n, s, m: with_task(r, m).cache(),
    "sample": lambda r, o, n, s, m: r.sample(s % 2 == 0, 0.7, s),
    "randomSplit": lambda r, o, n, s, m: r.randomSplit([1, 3], s)[1],
    "zipWithIndex": lambda r, o, n, s, m: flattened(r.zipWithIndex()),
    "zipWithUniqueId": lambda r, o, n, s, m: flattened(r.zipWithUniqueId()),
    "zip": lambda r, o, n, s, m: flattened(r.zip(r.values())),
    "cartesian": lambda r, o, n, s, m: flattened(r.cartesian(r.context.parallelize("abc", 2))),
    "cache": lambda r, o, n, s, m: r.cache(),
    "union": lambda r, o, n, s, m: r.union(o()),
    "selfUnion": lambda r, o, n, s, m: r + r.mapValues(operator.neg),
    "distinct": lambda r, o, n, s, m: r.distinct(n),
    "repartition": lambda r, o, n, s, m: r.repartition(n or 3),
    "partitionBy": lambda r, o, n, s, m: r.partitionBy(n),
    "partitionByOwn": lambda r, o, n, s, m: r.partitionBy(n, digest),
    "sortWithin": lambda r, o, n, s, m: r.repartitionAndSortWithinPartitions(n, digest, s % 2 == 0, digest),
    "sortByKey": lambda r, o, n, s, m: r.sortByKey(s % 2 == 0, n),
    "sortBy": lambda r, o, n, s, m: r.sortBy(lambda pair: pair[1] % 5, s % 2 == 0, n),
    "reduceByKey": lambda r, o, n, s, m: r.reduceByKey(operator.add, n),
    "foldByKey": lambda r, o, n, s, m: r.foldByKey(-99, max, n, digest),
    "aggregateByKey": lambda r, o, n, s, m: r.aggregateByKey(0, lambda c, _: c + 1, operator.add, n),
    "combineByKey": lambda r, o, n, s, m: combined(r, n),
    "groupByKey": lambda r, o, n, s, m: r.groupByKey(n).mapValues(lambda vs: len(vs) + digest(sorted(vs))),
    "join": lambda r, o, n, s, m: r.join(o(), n).mapValues(digest),
    "selfJoin": lambda r, o, n, s, m: r.join(r.reduceByKey(min), n).mapValues(digest),
    "leftOuterJoin": lambda r, o, n, s, m: r.leftOuterJoin(o(), n).mapValues(digest),
    "rightOuterJoin": lambda r, o, n, s, m: r.rightOuterJoin(o(), n).mapValues(digest),
    "fullOuterJoin": lambda r, o, n, s, m: r.fullOuterJoin(o(), n).mapValues(digest),
    "cogroup": lambda r, o, n, s, m: by_sides(r.cogroup(o(), n)),
    "groupWith": lambda r, o, n, s, m: by_sides(r.groupWith(o(), r)),
    "subtractByKey": lambda r, o, n, s, m: r.subtractByKey(o(), n),
    "subtract": lambda r, o, n, s, m: r.subtract(o(), n),
    "intersection": lambda r, o, n, s, m: r.intersection(r.filter(lambda pair: pair[1] % 2)),
}


def rounded(figure):
    """Shifted, so that no simple fraction lies where its last digits would decide."""
    return round(float(figure) + math.pi, 4)


def saved(rdd):
    with tempfile.TemporaryDirectory() as folder:
        rdd.saveAsTextFile(f"{folder}/out")
        return {file.name: file.read_text() for file in sorted(Path(folder, "out").glob("[!.]*"))}


# Their results are the same for any order of the elements, or else they see partitions.
ACTIONS = {
    "count": lambda r: r.count(),
    "sum": lambda r: r.values().sum(),
    "reduce": lambda r: r.values().reduce(max),
    "fold": lambda r: r.values().fold(1, operator.add),
    "aggregate": lambda r: r.values().aggregate([], lambda found, each: [*found, each], operator.add),
    "treeAggregate": lambda r: r.treeAggregate(1, lambda total, pair: total + pair[1], operator.add),
    "top": lambda r: r.top(3, repr),
    "takeOrdered": lambda r: r.values().takeOrdered(4, operator.neg),
    "takeSample": lambda r: r.takeSample(False, 3, 11),
    "countByKey": lambda r: sorted(r.countByKey().items(), key=repr),
    "locally": lambda r: sorted(r.reduceByKeyLocally(operator.add).items(), key=repr),
    "stats": lambda r: [rounded(figure) for figure in r.values().stats().asDict().values()],
    "histogram": lambda r: r.values().histogram(3),
    "save": saved,
}


def text_files(draw, folder):
    """With every kind of line end, an empty file, and one that is compressed."""
    paths = [Path(folder, f"{draw.getrandbits(40)}{end}") for end in draw.sample([".txt", "", ".gz"], 2)]
    for path in paths:
        lines = (f"{draw.randrange(9)}{'x' * draw.randrange(5)}" for _ in range(draw.choice([0, 3, 20])))
        text = "".join(line + draw.choice(["\n", "\n", "\r\n", "\r"]) for line in lines).encode()
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text[: draw.choice([None, -1])])
    return ",".join(map(str, paths))


def source(sc, draw, key, folder):
    partitions, size, kind = draw.randint(1, 3), draw.choice([0, 2, 9, 25, 25, 40]), draw.randrange(5)
    if kind == 0:
        rdd = sc.range(3, 3 + 2 * size, 2, partitions).map(lambda n: (key(n % 7), n))
    elif kind == 1:
        lines = sc.textFile(text_files(draw, folder), partitions)
        rdd = lines.map(lambda line: (key(int(line[0])), len(line)))
        rdd = rdd if rdd.getNumPartitions() else sc.parallelize([], 2)
    else:
        rdd = sc.parallelize([(key(draw.randrange(9)), draw.randrange(6)) for _ in range(size)], partitions)
    # Later on, Spark would choose the partitions to join by where their data lies.
    return rdd.coalesce(2) if draw.random() < 0.2 else rdd


def outcome(sc, spark, seed, folder):
    draw = random.Random(seed)
    key, names = KEYS[draw.choice(list(KEYS))], list(STEPS)
    rdd = source(sc, draw, key, folder)
    steps = [*names[seed % (len(names) // 2) :: len(names) // 2], draw.choice(names)]
    draw.shuffle(steps)
    for name in steps:
        partitions = draw.choice([None, None, 1, 2, 3] if rdd.getNumPartitions() < 4 else [2, 3])
        rdd = STEPS[name](rdd, lambda: source(sc, draw, key, folder), partitions, draw.randrange(99), spark)
    action = list(ACTIONS)[seed % len(ACTIONS)]
    try:
        result = ACTIONS[action](rdd)
    except ValueError:
        result = "ValueError"
    found = {"steps": [*steps, action], "result": repr(result), "count": rdd.getNumPartitions()}
    if "ringmr" in spark.__name__:  # For Spark that is the partitions, one after another.
        found["collected"] = list(map(repr, rdd.collect()))
    return found | {"partitions": [list(map(repr, each)) for each in rdd.glom().collect()]}


def main(module, folder, seeds, *settings):
    spark = importlib.import_module(module)
    conf = spark.SparkConf().setAll(each.split("=", 1) for each in settings)
    with spark.SparkContext("local[1]", "random pipelines", conf=conf) as sc:
        json.dump(
            [outcome(sc, spark, seed, folder) for seed in range(*map(int, seeds.split(":")))], sys.stdout
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
