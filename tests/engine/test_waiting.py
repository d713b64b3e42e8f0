"""Every front end's job is stored first, with its deadline and its inputs, and may wait for another."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import ringmr
from faults.rig import Rig
from support.interfaces import Http, eventually

COUNTS = {"a": 2, "b": 1}


@pytest.fixture
def gate(tmp_path):
    """The job of `gated` runs until this file exists."""
    yield (path := tmp_path / "gate")
    path.touch()


def gated(ring, gate, **options):
    def mapper(_, line):
        while not gate.exists():
            time.sleep(0.02)
        return [(word, 1) for word in line.split()]

    (text := gate.with_name("words.txt")).write_text("a b a\n")
    return ring.submit(text, mapper, "sum", **options)


def running(ring, name):
    return [job.id for job in ring.jobs() if job.name == name and job.state == "running"]


def test_python_sql_and_streaming_return_while_their_input_runs(ring, http, gate):
    first = gated(ring, gate)
    python = ring.submit(first, lambda word, count: [(word, -count)])
    sql = ring.sql("SELECT sum(value) AS total FROM t", tables={"t": first}, wait=False)
    request = {"input": [f"job:{first.id}"], "programs": {"mapper": "tr a-z A-Z"}}
    streaming = http("POST", "/streaming", request).json()["id"]
    for job in (python.id, sql.id, streaming):
        status = http("GET", f"/jobs/{job}").json()
        assert (status["state"], status["stages"], status["columns"]) == ("running", [], None)

    gate.touch()
    assert dict(python.result()) == {"a": -2, "b": -1}
    assert sql.fetchall() == [(3,)]
    assert http("GET", f"/jobs/{sql.id}").json()["columns"] == ["total"]
    assert http("GET", f"/jobs/{streaming}/result?wait=60").body == b"A\t2\nB\t1\n"
    eventually(lambda: "the columns of a table" not in [job.name for job in ring.jobs()])


def test_riak_and_mongodb_read_the_bucket_that_a_running_job_writes(ring, http, gate, name):
    first = f"job:{gated(ring, gate, out=f'bucket:{name}').id}"
    pairs = {"map": {"source": "o => [[o.key, Riak.mapValuesJson(o)[0]]]"}}
    command = {"map": "emit(this._id, this.value)", "reduce": "(key, values) => Array.sum(values)"}
    with ThreadPoolExecutor() as pool:
        riak = pool.submit(http, "POST", "/mapred", {"inputs": first, "query": [pairs]})
        mongodb = pool.submit(http, "POST", f"/buckets/{first}/mapreduce", command)
        try:
            eventually(lambda: running(ring, "mapred") and running(ring, "mapReduce"))
        finally:
            gate.touch()
    assert dict(riak.result().json()) == COUNTS
    assert {row["_id"]: row["value"] for row in mongodb.result().json()["results"]} == COUNTS


def test_a_job_does_not_stand_for_a_bucket_that_another_has_replaced(ring, gate, name):
    first = gated(ring, earlier := gate.with_name("earlier"), out=f"bucket:{name}")
    waiting = ring.sql("FROM t, u", tables={"t": first, "u": gated(ring, gate)}, wait=False)
    earlier.touch()
    first.wait()
    ring.submit("range:1", lambda *_: [("other", 9)], out=f"bucket:{name}", overwrite=True).wait()
    gate.touch()
    with pytest.raises(ringmr.RingError, match="dropped or replaced"):
        ring.dataset(first).collect()
    with pytest.raises(ringmr.JobFailed, match="dropped or replaced"):
        waiting.wait()


def test_a_query_that_proves_wrong_once_its_columns_are_known_is_refused(ring, http, gate):
    query = ring.sql("SELECT colour FROM t", tables={"t": gated(ring, gate)}, wait=False)
    gate.touch()
    with pytest.raises(ringmr.BadInput, match="colour"):
        query.wait()
    status = http("GET", f"/jobs/{query.id}").json()
    assert (status["state"], status["refused"]) == ("failed", True)


@pytest.mark.slow
def test_a_waiting_query_reads_its_tables_as_they_were(ring, gate, name, tmp_path):
    def put(value):
        (tmp_path / "rows.csv").write_text("k,v\n" + f"a,{value}\n" * 100_000)
        ring.put(name, tmp_path / "rows.csv", overwrite=True)

    put(1)
    tables = {"rows": name, "counts": gated(ring, gate)}
    query = ring.sql("SELECT sum(v) FROM rows JOIN counts ON k = key", tables=tables, wait=False)
    put(2)
    time.sleep(4)  # Long enough for the collector to delete what nothing keeps.
    gate.touch()
    assert query.fetchall() == [(100_000,)]


@pytest.mark.slow
def test_deadlines_outlive_the_node_that_accepted_the_jobs(gate):
    with Rig(3) as rig, ThreadPoolExecutor() as pool:
        victim, ring = rig.nodes[0], rig.connect(rig.nodes[1])
        http, first = Http(victim.url, rig.token), f"job:{gated(ring, gate, out='bucket:b').id}"
        ring.bucket("slow").put_many({str(n): {} for n in range(2000)})
        slowly = {
            "map": {"source": "o => { for (const end = Date.now() + 200; Date.now() < end; ); return [] }"}
        }
        # One runs and one waits.
        pool.submit(http, "POST", "/mapred", {"inputs": "slow", "query": [slowly], "timeout": 6000})
        command = {"map": "emit(1, 1)", "reduce": "(key, values) => 1", "maxTimeMS": 6000}
        pool.submit(http, "POST", f"/buckets/{first}/mapreduce", command)
        jobs = eventually(lambda: running(ring, "mapred")) + eventually(lambda: running(ring, "mapReduce"))
        victim.kill()
        assert running(ring, "mapred") + running(ring, "mapReduce") == jobs
        for job in jobs:
            status = Http(rig.nodes[2].url, rig.token)("GET", f"/jobs/{job}?wait=60").json()
            assert (status["state"], status["error"]) == ("cancelled", "it ran past its time limit of 6 s")
