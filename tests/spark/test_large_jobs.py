"""What the free form must keep as Spark has it. Plain Python is the oracle."""

from collections import Counter
from http import HTTPMethod, HTTPStatus
from operator import add

import numpy as np
import pytest


def shown(elements):
    return sorted(map(repr, elements))


@pytest.mark.parametrize(
    "keys",
    [
        [HTTPStatus.OK, HTTPStatus.GONE],
        [("a", HTTPMethod.GET), ("a", HTTPMethod.PUT)],
        [np.int64(1), np.int64(2)],
        [np.float32(0.1), np.float32(0.2)],
    ],
)
def test_keys_keep_their_classes(large_sc, keys):
    elements = large_sc.range(6).map(lambda n: keys[n % 2])
    pairs, counts = elements.map(lambda key: (key, 1)), Counter(keys * 3).items()
    assert shown(pairs.collect()) == shown((key, 1) for key in keys * 3)
    assert shown(pairs.reduceByKey(add).collect()) == shown(counts)
    assert shown(pairs.groupByKey().mapValues(len).collect()) == shown(counts)
    assert shown(pairs.sortByKey().keys().collect()) == shown(keys * 3)
    assert shown(pairs.join(pairs).keys().collect()) == shown(keys * 9)


def test_a_partition_function_decides_the_order(large_sc):
    placed = large_sc.range(30).keyBy(lambda n: n).partitionBy(3, lambda n: -n)
    assert placed.values().collect() == sorted(range(30), key=lambda n: -n % 3)
