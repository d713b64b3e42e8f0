"""`limit`, `take` and LIMIT give what a sequential run gives, and read little more than it does."""

import io
import json
import random
import time
from itertools import chain, islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringmr
from ringmr.errors import BadInput, JobFailed
from support.http_servers import proxy_to

MANY = 300_000  # Numbers enough for a task on every worker.


@pytest.mark.parametrize("count", [0, 1, 7, 120_000, MANY, MANY + 1, 10**30])
def test_a_limit_is_the_first_elements(ring, count):
    assert ring.range(MANY).limit(count).collect() == list(range(MANY)[:count])


@pytest.mark.parametrize("seed", range(12))
def test_limits_anywhere_in_a_pipeline_agree_with_python(ring, seed):
    chance = random.Random(seed)
    data, expected = ring.range(MANY).filter(lambda n: n % 97 == 0), list(range(0, MANY, 97))
    for step in [*chance.choices(["limit", "filter", "flat", "union", "sort", "map"], k=4), "limit", "map"]:
        number = chance.choice([2, 50, 1500, 4000])
        match step:
            case "limit":
                data, expected = data.limit(number), expected[:number]
            case "filter":
                data, expected = data.filter(lambda n: n % 3), [n for n in expected if n % 3]
            case "flat":
                data, expected = data.flat_map(lambda n: [n, -n]), [m for n in expected for m in (n, -n)]
            case "union":
                data, expected = data.union(ring.range(number), data), [*expected, *range(number), *expected]
            case "sort":
                data, expected = data.sort_by(lambda n: n % 11), sorted(expected, key=lambda n: n % 11)
            case "map":
                data, expected = data.map(lambda n: n + 1), [n + 1 for n in expected]
    assert data.collect() == expected
    assert data.take(30) == expected[:30]


def test_elements_of_any_kind_pass_a_limit(ring):
    def varied(n):
        return [n, (n, "pair"), [n], {"n": n}, None, (1.5, [n]), ([n], 2)]

    expected = list(islice(chain.from_iterable(map(varied, range(9))), 20))
    assert ring.range(MANY).flat_map(varied).limit(20).filter(lambda _: True).collect() == expected
    inline = ringmr.run_inline(
        [(n, n) for n in range(9)], pipeline=lambda data: data.values().flat_map(varied).limit(20)
    )
    assert inline == expected


def test_a_huge_range_is_not_read(ring):
    numbers = ring.range(10**12)
    assert numbers.take(5) == [0, 1, 2, 3, 4]
    assert numbers.limit(10**11).map(str).first() == "0"
    assert numbers.limit(4).union(numbers.limit(0), numbers.limit(2)).count() == 6
    job = numbers.limit(5).submit()
    job.wait()
    assert [(stage.tasks, stage.reruns) for stage in job.status().stages] == [(1, 0)]


def test_errors_and_counters_are_those_of_a_sequential_run(ring):
    """Later tasks run ahead, and reach the bad number before they know how few matches are needed."""

    def matches(n):
        ringmr.count("seen")
        if n == 250_010:
            raise ValueError("a bad number")
        return n in (120_000, 200_000, 250_000, 250_005)

    found = ring.range(MANY).filter(matches)
    job = found.limit(4).submit()
    job.wait()
    assert job.status().counters == {"seen": 250_006}
    assert found.take(4) == [120_000, 200_000, 250_000, 250_005]
    with pytest.raises(JobFailed, match="a bad number"):
        found.take(5)


def test_a_part_of_a_union_that_is_not_reached_does_not_run(ring):
    failing = ring.range(9).map(lambda n: (1 // 0, n)).reduce_by_key("sum")
    assert ring.range(3).union(failing).take(3) == [0, 1, 2]
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        ring.range(3).union(failing).take(4)


def test_slow_tasks_split_under_a_limit(ring):
    def slowly(n):
        time.sleep(0.004)
        return n % 50 == 0

    assert ring.range(10**9).filter(slowly).take(6) == list(range(0, 300, 50))


def test_only_bad_records_that_are_reached_count(ring, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text("".join("{oops\n" if n in (3, 6, 7) else json.dumps({"n": n}) + "\n" for n in range(20)))
    rows = ring.dataset(path).map(lambda row: row["n"])
    assert rows.take(3) == [0, 1, 2]
    assert rows.take(5, max_bad_records=1) == [0, 1, 2, 4, 5]
    with pytest.raises(JobFailed, match="bad records"):
        rows.take(6, max_bad_records=1)


def test_a_limit_can_be_saved_sampled_and_taken_of_a_bucket(ring):
    pairs = ring.range(MANY).map(lambda n: (f"key{n:06}", n)).limit(300)
    pairs.save("first_pairs")
    assert ring.take("first_pairs", 999) == [(f"key{n:06}", n) for n in range(300)]
    pairs.save("bucket:first_pairs")
    stored = ring.dataset("bucket:first_pairs")
    assert stored.take(200) == stored.collect()[:200]
    inline = ringmr.run_inline(
        [(n, n) for n in range(400)], pipeline=lambda data: data.values().limit(300).sample(0.3, seed=1)
    )
    assert pairs.values().sample(0.3, seed=1).collect() == inline


@pytest.mark.parametrize("count", [-1, 1.5, None])
def test_a_limit_is_a_whole_number(ring, count):
    with pytest.raises(BadInput, match="`limit` takes a whole number"):
        ring.range(3).limit(count)


@pytest.mark.parametrize("extension", ["txt", "jsonl", "parquet"])
@pytest.mark.slow
def test_take_fetches_only_the_start_of_the_first_object(ring, s3, extension):
    chance = random.Random(0)
    texts = [chance.randbytes(500).hex() for _ in range(6000)]
    elements = texts if extension == "txt" else [{"text": text} for text in texts]
    if extension == "parquet":
        pq.write_table(pa.table({"text": texts}), file := io.BytesIO(), row_group_size=300)
        content = file.getvalue()
    else:
        content = "\n".join(texts if extension == "txt" else map(json.dumps, elements)).encode()
    for name in "abc":
        s3.put(f"in/{name}.{extension}", content)
    with proxy_to(s3.endpoint) as proxy:
        data = ring.dataset(f"{s3.url}/in/", storage_options={**s3.options, "endpoint_url": proxy.url})
        assert data.take(5) == elements[:5]
        read = {each.path.rpartition("/")[2] for each in proxy.seen if each.path.endswith(extension)}
        assert read == {f"a.{extension}"} and proxy.bytes_sent < len(content) / 10
        assert data.take(7000) == (elements * 2)[:7000]


def test_a_limit_of_files_in_place_can_be_written_as_a_folder(ring, tmp_path):
    (tmp_path / "in").mkdir()
    for name in range(4):
        lines = (json.dumps({"n": n}) for n in range(name * 40_000, (name + 1) * 40_000))
        (tmp_path / "in" / f"{name}.jsonl").write_text("\n".join(lines) + "\n{oops")
    rare = ring.dataset(tmp_path / "in", in_place=True).filter(lambda row: row["n"] % 30_000 == 0)
    rare.limit(4).write(tmp_path / "out", format="jsonl", max_bad_records=2)
    written = "".join(path.read_text() for path in sorted((tmp_path / "out").glob("*.jsonl")))
    assert [json.loads(line)["n"] for line in written.splitlines()] == [0, 30_000, 60_000, 90_000]
    with pytest.raises(JobFailed, match="bad records"):
        rare.take(4, max_bad_records=1)
