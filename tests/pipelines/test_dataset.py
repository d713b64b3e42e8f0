import enum
import json
import operator
import time
from collections import Counter, namedtuple
from functools import reduce
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ringmr
from ringmr.data.encoding.keys import canonical, order
from ringmr.operators.flow.descending import inverted


def stage_names(job):
    return [stage.name for stage in job.wait().stages]


@pytest.fixture
def poem(tmp_path):
    (path := tmp_path / "poem.txt").write_text("a rose is a rose\n\nis a rose\nstop\n")
    return path


def test_word_count_is_two_stages_with_narrow_steps_fused_on_both_sides(ring, name, poem):
    ring.put(name, poem)
    counts = ring.dataset(name).flat_map(str.split).map(lambda w: (w, 1)).reduce_by_key("sum")
    assert sorted(counts.collect()) == [("a", 3), ("is", 2), ("rose", 3), ("stop", 1)]
    job = counts.filter(lambda pair: pair[1] > 2).submit()
    assert stage_names(job) == [f"{name} > flat_map > map", "reduce_by_key > filter"]
    assert dict(job.result()) == {"a": 3, "rose": 3}


def test_elements_come_back_as_they_were_also_when_saved(ring, name):
    Point, Colour = namedtuple("Point", "x y"), enum.StrEnum("Colour", "red")
    things = [1, "line", None, ("k", 1), (None, 2), ([], 3), ({"a": 1}, 4), [5, 6], (), (1, 2, 3)]
    things += [Point(1, 2), (Colour.red, 1), {"a": [1]}]
    data = ring.range(len(things)).map(things.__getitem__)
    data.save(name)
    for found in (data.collect(), list(data), ring.dataset(name).collect()):
        assert list(map(repr, found)) == list(map(repr, things))
    assert list(ring.submit(name, lambda k, v: [(k, v)]).result())[:4] == [
        *((None, t) for t in things[:3]),
        ("k", 1),
    ]


def test_an_element_counts_as_it_was_when_yielded(ring):
    def growing(_):
        shared = []
        for number in range(3):
            shared.append(number)
            yield shared

    data = ring.range(1).flat_map(growing)
    assert data.collect() == [[0], [0, 1], [0, 1, 2]]
    assert data.top(2, key=len) == [[0, 1, 2], [0, 1]]


def test_actions(ring):
    numbers, nothing = ring.range(3, 100_000, 7), ring.range(0)
    expected = range(3, 100_000, 7)
    assert (numbers.count(), numbers.first(), numbers.take(3)) == (len(expected), 3, [3, 10, 17])
    assert (
        numbers.top(3, key=lambda n: n % 1000) == sorted(expected, key=lambda n: n % 1000, reverse=True)[:3]
    )
    assert numbers.reduce(operator.xor) == reduce(operator.xor, expected)
    assert numbers.reduce(max) == expected[-1]
    assert (nothing.count(), nothing.collect(), nothing.top(2), nothing.reduce("sum")) == (0, [], [], 0)
    with pytest.raises(ringmr.BadInput, match="has none"):
        nothing.reduce("mean")


@pytest.mark.parametrize("reverse", [False, True])
def test_a_sort_over_several_ranges_and_a_union_is_stable(ring, reverse):
    def key(n):
        return str(n * 7919 % 5)

    data = ring.range(40_000).union(ring.range(-40_000, 0)).sort_by(key, reverse).map(lambda n: n + 1)
    assert "cut" in data.explain()
    expected = sorted([*range(40_000), *range(-40_000, 0)], key=key, reverse=reverse)
    assert data.collect() == [n + 1 for n in expected]


keys = st.recursive(
    st.one_of(
        st.none(),
        st.integers(-3, 3),
        st.floats(),
        st.decimals(-2, 2),
        st.text("\0a\xff\U00010000", max_size=3),
        st.binary(max_size=2),
        st.dates(),
        st.datetimes(),
        st.times(),
        st.timedeltas(),
    ),
    lambda inner: st.lists(inner, max_size=3).map(tuple),
)


@given(st.lists(keys, max_size=20))
def test_inverted_keys_sort_the_other_way(some):
    rows = range(len(some))
    descending = sorted(rows, key=lambda at: order(canonical(some[at])), reverse=True)
    assert sorted(rows, key=lambda at: order(inverted(some[at]))) == descending


def test_only_a_side_that_is_known_to_be_small_is_broadcast(ring):
    large, small = ring.range(10**7).key_by(abs), ring.range(100).key_by(abs)
    exploded = small.flat_map(lambda pair: [pair] * 10**6)
    assert "broadcast" in large.join(small).explain()
    assert "broadcast" in small.join(large).explain()
    assert "broadcast" in large.join(small, "left").explain()
    for shuffled in (large.join(large), large.join(small, "right"), large.join(small, "outer")):
        assert "broadcast" not in shuffled.explain()
    assert "broadcast" not in large.join(exploded).explain()


@pytest.mark.parametrize("broadcast", [True, False])
def test_a_join_matches_keys_that_are_equal_in_python(ring, name, broadcast):
    ring.put_records(name, [(1, "int"), (float("nan"), "nan"), ((2, "x"), "tuple")])
    left = ring.range(1).flat_map(
        lambda _: [(1.0, 0), (True, 1), (float("nan"), 2), ((2.0, "x"), 3), ("1", 4)]
    )
    found = left.join(ring.dataset(name), "left", broadcast=broadcast).values().collect()
    assert sorted(found) == [(0, "int"), (1, "int"), (2, "nan"), (3, "tuple"), (4, None)]


def test_a_dataset_that_is_joined_again_is_computed_once(ring):
    def counted(n):
        ringmr.count("made")
        return n, n

    state = table = ring.range(50).map(counted)
    for _ in range(3):
        state = state.join(table, broadcast=False).map_values(sum)
    job = state.submit()
    assert dict(job.result()) == {n: 4 * n for n in range(50)}
    assert job.counters == {"made": 50}


def test_files_of_different_formats_are_separate_inputs(ring, poem, tmp_path):
    (kinds := tmp_path / "kinds.jsonl").write_text('{"word": "rose", "kind": "noun"}\n')
    words = ring.dataset(poem).flat_map(str.split).map(lambda w: (w, 1)).reduce_by_key(operator.add)
    joined = words.join(ring.dataset(kinds).map(lambda row: (row["word"], row["kind"])))
    assert joined.collect() == [("rose", (3, "noun"))]
    assert "poem.txt > flat_map" in joined.explain()


def test_a_sample_is_the_same_for_every_action_and_of_the_right_size(ring):
    sample = ring.range(20_000).flat_map(lambda n: (n, n)).sample(0.1)
    found = sample.collect()
    assert 3500 < len(found) < 4500
    assert sample.count() == len(found)
    assert 100 < Counter(Counter(found).values())[2] < 320  # Copies are chosen independently.
    assert ring.range(1000).sample(0.5, seed=1).collect() != ring.range(1000).sample(0.5, seed=2).collect()


def test_pipe(ring, poem):
    assert ring.dataset(poem).pipe("tr a-z A-Z | grep ROSE").collect() == ["A ROSE IS A ROSE", "IS A ROSE"]
    with pytest.raises(ringmr.JobFailed, match="3"):
        ring.range(5).pipe(["sh", "-c", "exit 3"]).collect()


def test_a_program_is_given_whole_values_and_no_repr(ring):
    elements = ["é", "é".encode(), 1.5, ("a", None), np.arange(2000)]
    *lines, last = ring.range(5).map(elements.__getitem__).pipe("cat").collect()
    assert lines == ["é", "é", "1.5", '["a",null]']
    assert json.loads(last) == list(range(2000))


def test_a_failure_in_a_fused_step_names_the_file_line_and_record(ring, poem):
    words = ring.dataset(poem).flat_map(str.split).filter(bool)
    for data in (
        words.map(lambda w: 1 / (w != "stop")),
        words.map_partitions(lambda all_: (1 / (w != "stop") for w in all_)),
        words.map(lambda w: w if w == "stop" else (w, [w])).group_by_key(),
    ):
        with pytest.raises(ringmr.JobFailed) as failure:
            data.collect()
        assert (failure.value.file, failure.value.line, failure.value.record) == ("poem.txt", 4, "stop")
    with pytest.raises(ringmr.JobFailed, match=r"ZeroDivisionError.*'is'"):
        words.map(lambda w: (w, 1)).reduce_by_key("sum").map_values(lambda n: 1 / (n - 2)).collect()


def test_stop_iteration_from_a_function_is_not_taken_for_the_end(ring):
    def stops(n):
        return next(iter([[n]] * (n != 4)))

    numbers = ring.range(5)
    for data in (
        numbers.map(stops),
        numbers.filter(stops),
        numbers.flat_map(stops).map_partitions(list),
        numbers.map_partitions(list).map(stops),
        numbers.map_partitions(lambda all_: map(abs, all_)).map(stops).key_by(len).group_by_key(),
    ):
        with pytest.raises(ringmr.JobFailed, match="StopIteration"):
            data.collect()
    with pytest.raises(ringmr.JobFailed, match="StopIteration"):
        ring.submit(numbers, lambda _, n: [(n, stops(n))]).wait()


@pytest.mark.parametrize("after", ["scan", "reduce", "join", "sort"])
@pytest.mark.slow
def test_slow_steps_split_their_task_wherever_they_are_fused(ring, after):
    def slowly(pair):
        time.sleep(0.04)
        return pair

    count = 40 if after in ("scan", "sort") else 90
    pairs = ring.range(count).map(lambda n: (n, n))
    data = {
        "scan": pairs,
        "reduce": pairs.reduce_by_key("sum"),
        "join": pairs.join(pairs, broadcast=False).map_values(min),
        "sort": pairs.sort_by_key(),
    }[after]
    job = data.map(slowly).submit()
    found = list(job.result())
    assert (found if after in ("scan", "sort") else sorted(found)) == [(n, n) for n in range(count)]
    assert job.status().stages[-1].tasks > (1 if after in ("scan", "sort") else 3)


def test_a_range_is_an_input_of_plain_jobs(ring):
    def dart(_, n):
        random = Random(n)
        yield "hit", random.random() ** 2 + random.random() ** 2 < 1

    expected = sum(hit for n in range(2000) for _, hit in dart(n, n))
    assert list(ring.submit("range:2000", dart, "sum").result()) == [("hit", expected)]
    assert [n for _, n in ring.submit(["range:2", "range:3"], lambda k, n: [(k, n)]).result()] == [
        0,
        1,
        0,
        1,
        2,
    ]
    with pytest.raises(ringmr.BadInput, match="whole number"):
        ring.submit("range:-1", dart)


def test_elements_are_saved_as_the_rows_of_a_file(ring, tmp_path):
    rows = ring.range(2).map(lambda n: {"n": n, "square": n * n})
    rows.save(tmp_path / "rows.jsonl")
    assert list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines())) == rows.collect()
    assert rows.to_arrow().to_pylist() == [{"n": 0, "square": 0}, {"n": 1, "square": 1}]


def test_the_status_names_the_heaviest_keys(ring):
    job = ring.range(100_000).map(lambda n: ("hot" if n % 2 else n, 1)).reduce_by_key("sum").submit()
    stage = job.wait().stages[0]
    assert stage.heaviest_keys[0] == ("'hot'", 50_000)
    assert 0 < stage.median_seconds <= stage.longest_seconds


def test_a_union_is_saved_into_a_bucket(ring, name):
    ring.range(2).union(ring.range(2, 4)).map(lambda n: (f"k{n}", n)).save(f"bucket:{name}")
    assert sorted(ring.dataset(f"bucket:{name}").collect()) == [(f"k{n}", n) for n in range(4)]


async def test_the_asyncio_client(ring):
    async with ringmr.aio.connect(ring.urls, ring.token) as client:
        squares = await client.range(10).map(lambda n: n * n).cache()
        assert await squares.filter(lambda n: n > 50).collect() == [64, 81]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda data: data.map("upper"), "`map` takes a function"),
        (lambda data: data.reduce_by_key("summ"), "'summ'"),
        (lambda data: data.join([1]), "another Dataset"),
        (lambda data: data.join(data, "full"), "inner, left"),
        (lambda data: data.join(data, "outer", broadcast=True), "cannot broadcast"),
        (lambda data: data.sample(10), "from 0 to 1"),
        (lambda data: data.take(-1), "0 or more"),
        (lambda data: data.collect(reducer="sum"), "cannot have both"),
    ],
)
def test_mistakes_are_refused_by_name(ring, build, message):
    with pytest.raises(ringmr.BadInput, match=message):
        build(ring.range(3))


def test_a_graph_that_doubles_without_end_is_refused(ring):
    data = ring.range(3)
    for _ in range(60):
        data = data.union(data.map(abs))
    with pytest.raises(ringmr.BadInput, match="stages"):
        data.count()


def test_a_urls_secrets_stay_out_of_the_names_of_steps(ring):
    for url in ("https://me:secret@example.org/a.txt?signature=secret", "https://me:secret@example.org"):
        assert "secret" not in ring.dataset(url).vertex.step.name


@pytest.mark.parametrize("at", [0, 7, 5000])
def test_one_stop_iteration_never_just_drops_its_record(ring, at):
    def convert(number):
        return next(iter(())) if number == at else (number, [number])

    with pytest.raises(ringmr.JobFailed, match="StopIteration"):
        ring.range(6000).map(convert).group_by_key().count()
