"""Samples, orders and ties are the same however a job is divided into tasks and slots."""

import time

import pytest

import ringmr

COUNT = 70_000  # Enough for several tasks and several ranges.


@pytest.fixture(scope="module")
def single():
    with ringmr.local(nodes=1, workers=1) as ring:
        yield ring


def counts(data):
    return data.map(lambda n: (n % 5000, 1)).reduce_by_key("sum")


def pairs(data):
    return data.map(lambda n: (n, n))


SAMPLED = {
    "scan": lambda data: data,
    "flat_map": lambda data: data.flat_map(lambda n: [n] * (n % 3)),
    "union": lambda data: data.union(data.map(str).union(data)),
    "reduce": counts,
    "join": lambda data: pairs(data).join(counts(data), broadcast=True),
    "sort": lambda data: data.sort_by(lambda n: n % 3),
    "read ahead": lambda data: data.map_partitions(list),
}


@pytest.mark.parametrize("before", SAMPLED.values(), ids=SAMPLED)
@pytest.mark.slow
def test_a_sample_is_the_same_on_any_ring_and_inline(ring, single, before):
    def chosen(data):
        return before(data).sample(0.02, seed=1).map(repr)

    found = chosen(ring.range(COUNT)).collect()
    assert found
    assert chosen(single.range(COUNT)).collect() == found
    small = ringmr.run_inline([(n, n) for n in range(3000)], pipeline=lambda data: chosen(data.values()))
    assert sorted(small) == sorted(chosen(ring.range(3000)).collect())


def test_a_sample_is_the_same_inside_a_larger_job(ring):
    sample, other = ring.range(COUNT).sample(0.01, seed=1), ring.range(-COUNT, 0)
    alone = sample.collect()
    assert other.union(sample).filter(lambda n: n >= 0).collect() == alone
    assert sorted(pairs(other).join(pairs(sample), "right").keys().collect()) == alone


def test_a_sample_is_the_same_when_tasks_split(ring):
    def slow(n):
        time.sleep(0.01)
        return n

    assert ring.range(200).map(slow).sample(0.5, 1).collect() == ring.range(200).sample(0.5, 1).collect()


def test_a_sample_of_a_bucket_goes_by_its_keys(ring, single, name):
    for each in (ring, single):
        each.range(300).map(lambda n: (str(n), n)).save(f"bucket:{name}")
    first, second = (
        sorted(each.dataset(f"bucket:{name}").sample(0.5, 1).collect()) for each in (ring, single)
    )
    assert first == second
    assert 100 < len(first) < 200


def test_choices_with_one_seed_are_independent(ring):
    data = ring.range(4000)
    assert 850 < data.sample(0.5, seed=1).sample(0.5, seed=1).count() < 1150
    assert 2850 < data.union(data).sample(0.5, seed=1).distinct().count() < 3150


ORDERED = {
    "take": lambda data: counts(data).take(20),
    "top": lambda data: counts(data).top(20, key=lambda pair: pair[1]),
    "sort": lambda data: counts(data).sort_by(lambda pair: pair[1]).collect(),
    "values": lambda data: sorted(counts(data).keys().group_by(lambda n: n % 3).collect()),
    "join": lambda data: pairs(data).join(pairs(data.filter(lambda n: n % 2))).take(20),
}


@pytest.mark.parametrize("action", ORDERED.values(), ids=ORDERED)
def test_order_and_ties_after_a_shuffle_are_the_same_on_any_ring(ring, single, action):
    assert action(ring.range(COUNT)) == action(single.range(COUNT))
