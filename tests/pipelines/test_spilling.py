"""Joins whose sides do not fit in memory."""

from collections import Counter
from random import Random

import pytest

import ringmr
from ringmr.data.columns.building import column_of
from ringmr.data.encoding import frames
from ringmr.operators.exchange.joining import joined_on_disk, lookup_of
from ringmr.operators.exchange.key_column import KeyColumn
from ringmr.operators.exchange.spill import Scratch
from ringmr.operators.exchange.table import PairTable


class AlwaysTight(Scratch):
    def is_tight(self, needed=0):
        return True

    def write(self, pairs, frame_bytes=frames.FRAME_BYTES):
        return super().write(pairs, 90)  # So small that a key's values span many frames.


@pytest.mark.parametrize("seed", range(6))
def test_a_broadcast_side_that_does_not_fit_is_joined_on_disk(tmp_path, seed):
    random, scratch = Random(seed), AlwaysTight(str(tmp_path), 0)
    left = [(random.randint(0, 4), n) for n in range(300)]
    right = [(random.randint(2, 4 + seed), f"r{n}") for n in range(60)]
    tables = [PairTable(KeyColumn.of([key]), column_of([value])) for key, value in right]
    assert lookup_of(tables, scratch) is None
    expected = [(k, (v, w)) for k, v in left for w in [w for j, w in right if j == k] or [None]]
    assert Counter(joined_on_disk(iter(left), tables, 1, (1,), scratch)) == Counter(expected)
    scratch.close()


@pytest.mark.slow
@pytest.mark.parametrize("broadcast", [False, True])
def test_a_join_with_a_side_and_a_key_larger_than_memory(broadcast):
    with ringmr.local(1, workers=1, memory=250_000_000) as ring:
        large = ring.range(300_000).map(lambda n: (0 if n % 10 else n, f"{n:08}" * 125))
        matches = ring.range(1000).key_by(abs).join(large, broadcast=broadcast)
        assert matches.map(lambda match: len(match[1][1])).reduce("sum") == (270_000 + 100) * 1000
