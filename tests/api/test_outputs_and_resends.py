"""A job is done only with its output under its name, and a resend changes nothing however late it comes."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import ringmr
from ringmr_node.store.applied import LISTED_MAX
from support.interfaces import eventually

_MANY = 2 * LISTED_MAX + 3


class Gate:
    """A mapper that passes its records on once the test lets it."""

    def __init__(self, folder):
        self._path = path = str(folder / "open")

        def mapper(key, value):
            while not os.path.exists(path):
                time.sleep(0.01)
            yield key, value

        self.mapper = mapper

    def open(self):
        open(self._path, "w").close()


@pytest.fixture
def gate(tmp_path):
    yield (gate := Gate(tmp_path))
    gate.open()


@pytest.fixture
def source(ring, name):
    ring.put_records(f"{name}-in", [("job", 1)])
    return f"{name}-in"


@pytest.mark.parametrize("mode", ["create", "append", "overwrite"])
def test_a_write_during_a_job_stays_and_the_job_fails(ring, name, source, gate, mode):
    old = [] if mode == "create" else [("old", 0)]
    if old:
        ring.put_records(name, old)
    job = ring.submit(source, gate.mapper, out=name, overwrite=bool(old))
    ring.put_records(name, [("put", 2)], append=mode == "append", overwrite=mode == "overwrite")
    gate.open()
    with pytest.raises(ringmr.JobFailed, match=f"{name!r} was written by another request"):
        job.wait()
    assert list(ring.records(name)) == (old if mode == "append" else []) + [("put", 2)]
    assert next(each.state for each in ring.jobs() if each.id == job.id) == "failed"


def test_of_two_jobs_with_one_output_the_later_one_stands(ring, name, source, gate):
    slow = ring.submit(source, gate.mapper, out=name, overwrite=True)
    ring.submit(source, lambda key, value: [("quick", 2)], out=name, overwrite=True).wait()
    gate.open()
    with pytest.raises(ringmr.JobFailed, match="was written by job"):
        slow.wait()
    assert list(ring.records(name)) == [("quick", 2)]

    first = ring.submit(source, gate.mapper, out=name, overwrite=True)
    ring.submit(first, lambda key, value: [("second", 3)], out=name, overwrite=True).wait()
    assert (first.state, list(ring.records(name))) == ("done", [("second", 3)])


def test_a_removal_fails_only_a_job_that_rewrites_its_own_input(ring, name, source, gate):
    ring.put_records(name, [("old", 0)])
    other, own = (ring.submit(source, gate.mapper, out=out, overwrite=True) for out in (name, source))
    ring.remove(name)
    ring.remove(source)
    gate.open()
    other.wait()
    with pytest.raises(ringmr.JobFailed, match="was removed"):
        own.wait()
    assert (list(ring.records(name)), ring.find(source)) == ([("job", 1)], None)


def test_an_append_while_a_query_is_planned_is_not_lost(ring, name, source, gate):
    ring.put_records(name, [("old", 0)])
    awaited = ring.submit(source, gate.mapper)
    query = f'CREATE OR REPLACE TABLE "{name}" AS FROM "{name}" UNION ALL FROM "job:{awaited.id}"'
    ring.sql(f'FROM "{source}"')  # So that a worker is ready to parse the next one.
    with ThreadPoolExecutor() as threads:
        running = threads.submit(ring.sql, query)
        time.sleep(0.5)
        ring.put_records(name, [("put", 2)], append=True)
        gate.open()
        assert running.exception() is None or "was written by" in str(running.exception())
    assert ("put", 2) in ring.sql(f'FROM "{name}"').fetchall()


@pytest.mark.parametrize("meanwhile", ["dropped", "replaced"])
def test_a_job_fails_if_its_bucket_goes_while_it_writes(ring, name, source, tmp_path, meanwhile):
    bucket, began, go_on = ring.bucket(name), tmp_path / "began", tmp_path / "go on"
    bucket.put("job", 5)

    def reducer(key, values):
        if len(values := list(values)) == 2:  # The stored value and the new one.
            began.touch()
            while not go_on.exists():
                time.sleep(0.01)
        return sum(values)

    job = ring.submit(source, reducer=reducer, out=f"bucket:{name}", out_mode="reduce")
    try:
        eventually(began.exists)
        if meanwhile == "dropped":
            bucket.drop()
        else:
            ring.submit(source, lambda key, value: [("new", 7)], out=f"bucket:{name}", overwrite=True).wait()
    finally:
        go_on.touch()
    with pytest.raises(ringmr.JobFailed, match="dropped or replaced"):
        job.wait()
    assert bucket.get_many(["job", "new"]) == ({} if meanwhile == "dropped" else {"new": 7})


def test_a_job_that_rewrites_a_bucket_does_not_undo_its_replacement(ring, name, source, gate):
    (bucket := ring.bucket(name)).put("old", 0)
    rewrite = ring.submit(bucket, gate.mapper, out=f"bucket:{name}", overwrite=True)
    ring.submit(source, reducer="sum", out=f"bucket:{name}", overwrite=True).wait()
    gate.open()
    with pytest.raises(ringmr.JobFailed, match="dropped or replaced"):
        rewrite.wait()
    assert bucket.get_many(["old", "job"]) == {"job": 1}


def key(text):
    return {"Idempotency-Key": text}


def test_resent_uploads_and_removals_change_nothing(http, name):
    path = f"/datasets/{name}"
    sends = [("PUT", path, "gone\n"), ("DELETE", path, None), ("PUT", f"{path}?overwrite=true", "first\n")]
    sends += [("PUT", f"{path}?append=true", f"{number}\n") for number in range(_MANY)]
    for _ in range(2):
        for at, send in enumerate(sends):
            assert http(*send, key(f"{name} {at}")).status < 300
        assert http("GET", path).body.decode().split() == ["first", *map(str, range(_MANY))]


def test_a_key_that_comes_with_another_file_is_no_resend(http, name):
    for line in "ab":
        assert http("PUT", f"/datasets/{name}?overwrite=true", line, key(name)).status < 300
    assert http("GET", f"/datasets/{name}").body == b"b"


def test_resent_bucket_writes_and_drops_change_nothing(http, name):
    path = f"/buckets/{name}"
    sends = [("PUT", f"{path}/keys/dropped", "1")]
    sends += [("DELETE", path, None), ("PUT", f"{path}/keys/k", "0")] * (LISTED_MAX + 2)
    sends += [("POST", f"{path}/items", '["k", "loaded"]\n'), ("DELETE", f"{path}/keys/k", None)]
    for at, send in enumerate(sends):
        assert http(*send, key(f"{name} {at}")).status < 300
    for number in range(_MANY):
        http("PUT", f"{path}/keys/k", f"later {number}")
    for at, send in enumerate(sends):
        assert http(*send, key(f"{name} {at}")).status < 300
    assert http("GET", f"{path}/keys").lines() == ["k"]
    assert http("GET", f"{path}/keys/k").body == b"later %d" % (_MANY - 1)
