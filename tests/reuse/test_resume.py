"""`resume` on real nodes. Mappers leave marks on the disk, which show what has run."""

import json
from pathlib import Path

import pytest

import ringmr
from ringmr import aio
from support.interfaces import eventually
from support.s3 import SECRET

JOB = """
import os, ringmr
def mapper(key, number):
    ringmr.count("numbers")
    with open(ringmr.params["marks"], "a") as marks:
        marks.write(f"{number}\\n")
    yield number % 3, number
def reducer(key, numbers):
    return TOTAL(numbers)
"""
ANSWER = {key: sum(range(key, 30, 3)) for key in range(3)}


@pytest.fixture
def marks(tmp_path):
    (tmp_path / "typo.py").write_text(JOB.replace("TOTAL", "summ"))
    (tmp_path / "mended.py").write_text("# Mended.\n" + JOB.replace("TOTAL", "sum"))
    return tmp_path / "marks"


def failed(job):
    with pytest.raises(ringmr.JobFailed) as caught:
        job.wait()
    return caught.value


def test_mended_code_keeps_the_stages_that_did_not_change(ring, tmp_path, marks):
    job = ring.submit("range:30", file=tmp_path / "typo.py", params={"marks": str(marks)})
    assert f"`ringmr resume {job.id}`" in str(failed(job))
    again = job.resume()
    assert "summ" in str(failed(again))
    resumed = again.resume(tmp_path / "mended.py")
    assert (dict(resumed.result()), resumed.counters) == (ANSWER, {"numbers": 30})
    assert len(marks.read_text().split()) == 30
    assert resumed.status().resumes == again.id and "function reducer changed" in resumed.explain()
    with pytest.raises(ringmr.Conflict, match="is done"):
        resumed.resume()


@pytest.mark.slow
def test_an_edited_mapper_runs_again(ring, tmp_path, marks):
    failed(job := ring.submit("range:30", file=tmp_path / "typo.py", params={"marks": str(marks)}))
    (tmp_path / "other.py").write_text(JOB.replace("TOTAL", "sum").replace("% 3", "% 1"))
    assert dict(job.resume(tmp_path / "other.py").result()) == {0: sum(range(30))}


@pytest.mark.slow
def test_a_cancelled_job_resumes_after_the_whole_ring_has_restarted(fresh_cli, tmp_path, marks):
    waiting = (
        "[__import__('time').sleep(600) for _ in [0] if not os.path.exists(ringmr.params['marks'] + '.go')]"
    )
    job = JOB.replace("    return TOTAL", f"    {waiting}\n    return sum").replace(
        "number % 3,", "number % 3000,"
    )
    (tmp_path / "job.py").write_text(job)
    (tmp_path / "numbers.jsonl").write_text("".join(f"{number}\n" for number in range(20_000)))
    fresh_cli("up")
    id = fresh_cli("run", "job.py", "numbers.jsonl", "--param", f"marks={marks}", "--detach").strip()
    eventually(lambda: json.loads(fresh_cli("job", id, "--json"))["stages"][1]["running"])
    fresh_cli("cancel", id)
    fresh_cli("down")
    (tmp_path / "numbers.jsonl").unlink()
    Path(f"{marks}.go").touch()
    fresh_cli("up")
    found = dict(map(json.loads, fresh_cli("resume", id, "--json").splitlines()))
    assert found == {key: sum(range(key, 20_000, 3000)) for key in range(3000)}
    assert len(marks.read_text().split()) == 20_000
    assert "now empty" in fresh_cli("cache", "clear")
    assert "have left the cache" in fresh_cli.error("resume", id)


@pytest.mark.slow
def test_a_file_that_was_mended_is_read_anew_and_the_others_are_not(ring, tmp_path, monkeypatch):
    (folder := tmp_path / "in").mkdir()
    for number in range(3):
        (folder / f"{number}.txt").write_text(f"{number}\n" * 150_000 + "bad\n" * (number == 2))
    monkeypatch.chdir(tmp_path)

    def parse(line, gate=tmp_path / "gate"):
        while line == "bad" and not gate.exists():
            __import__("time").sleep(0.05)
        return "sum", int(line)

    job = ring.dataset(Path("in"), in_place=True).map(parse).reduce_by_key("sum").submit()
    eventually(lambda: job.status().stages[0].done >= 2)
    (tmp_path / "gate").touch()
    assert failed(job).record == "bad"
    (folder / "2.txt").write_text("5\n" * 150_000)
    resumed = job.resume()
    assert dict(resumed.result()) == {"sum": 6 * 150_000}
    assert resumed.status().stages[0].reused


@pytest.mark.slow
async def test_another_client_resumes_a_pipeline_with_asyncio(ring, name):
    def job(data, divisor):
        return (
            data.map(lambda number: (number % 2, number))
            .reduce_by_key("sum")
            .map_values(lambda n: n // divisor)
        )

    failed(broken := job(ring.range(10), 0).submit(out=name))
    async with aio.connect(ring.urls, ring.token) as other:
        resumed = await other.job(broken.id).resume(job(other.range(10), 5))
        assert (await resumed.wait()).stages[0].reused
        assert sorted(await job(other.range(10), 1).collect(resume=broken.id)) == [(0, 20), (1, 25)]
        assert (await other.last_job.status()).stages[0].reused
    assert dict(ring.records(name)) == {0: 4, 1: 5}


@pytest.mark.slow
def test_http_resumes_with_a_job_file_and_asks_for_secrets_again(http, tmp_path, marks):
    body = {"input": "range:30", "source": JOB.replace("TOTAL", "summ"), "params": {"marks": str(marks)}}
    plain, secret = (
        http("POST", "/jobs", body | more).json()["id"] for more in ({}, {"env": {"KEY": "hush"}})
    )
    for id in (plain, secret):
        assert http("GET", f"/jobs/{id}?wait=60").json()["resumable"]
    mended = (tmp_path / "mended.py").read_text()
    refused = http("POST", f"/jobs/{secret}/resume", {"source": mended})
    assert refused.status == 400 and b"give KEY again" in refused.body
    assert http("POST", f"/jobs/{plain}/resume", {"sauce": mended}).status == 400
    replies = [
        http("POST", f"/jobs/{plain}/resume", mended, {"Content-Type": "text/x-python"}),
        http("POST", f"/jobs/{secret}/resume", {"source": mended, "env": {"KEY": "hush"}}),
    ]
    for reply in replies:
        assert dict(http("GET", f"/jobs/{reply.json()['id']}/result?wait=60").lines()) == ANSWER
    assert len(marks.read_text().split()) == 60


@pytest.mark.slow
def test_a_job_files_random_constant_stays_as_it_was(ring, tmp_path):
    job = "import random\nSALT = random.random()\ndef mapper(key, value):\n    yield key, SALT\n"
    for file, last in (("typo.py", "salt"), ("mended.py", "SALT")):
        (tmp_path / file).write_text(f"{job}def reducer(key, values):\n    return list(values) == [{last}]\n")
    failed(broken := ring.submit("range:3", file=tmp_path / "typo.py"))
    resumed = broken.resume(tmp_path / "mended.py")
    assert dict(resumed.result()) == {0: True, 1: True, 2: True} and resumed.status().stages[0].reused


@pytest.mark.slow
def test_a_query_is_resumed_with_mended_text(ring, name, tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "k,s\n" + "".join(f"{at % 5},{'x' * 40}\n" for at in range(200_000))
    )
    ring.put(name, path)
    query = f'SELECT k, CAST(max(s) || count(*) AS {{}}) FROM "{name}" GROUP BY k'
    failed(broken := ring.sql(query.format("INTEGER"), wait=False))
    resumed = broken.resume(query.format("VARCHAR"))
    assert sorted(resumed.fetchall()) == [(key, "x" * 40 + "40000") for key in range(5)]
    assert resumed.status().stages[0].reused


@pytest.mark.slow
def test_credentials_come_from_the_caller_again(ring, s3, tmp_path):
    url = s3.put("numbers.txt", b"1\n2\n3\n")
    gate = tmp_path / "gate"
    sums = ring.dataset(url).map(lambda line: ("sum", int(line))).reduce_by_key("sum")
    rows = sums.map(lambda pair: {"sum": pair[1] + int(gate.read_text())})
    with pytest.raises(ringmr.JobFailed):
        rows.write(f"{s3.url}/out", "jsonl")
    gate.write_text("0")
    assert ring.last_job.resume().wait().stages[0].reused
    assert [json.loads(s3.get(key)) for key in s3.keys("out/part")] == [{"sum": 6}]
    for node in ring.nodes:
        assert not any(SECRET.encode() in path.read_bytes() for path in node.data.glob("node.sqlite*"))


def test_a_job_that_reduced_into_a_bucket_is_not_resumed(ring, name):
    job = ring.submit("range:1", lambda key, value: 1 / 0, "sum", out=f"bucket:{name}", out_mode="reduce")
    assert "ringmr resume" not in str(failed(job))
    with pytest.raises(ringmr.Conflict, match="would count twice"):
        job.resume()


@pytest.mark.slow
def test_a_streaming_job_keeps_its_map_tasks(cli, ring, name, tmp_path):
    for file in "ab":
        (tmp_path / f"{file}.txt").write_text("x\ny\n" * 5000)
    programs = ["-mapper", f"tee -a {tmp_path}/marks", "-reducer", f"sh -c 'cat {tmp_path}/gate && uniq'"]
    error = cli.error("stream", "-input", "a.txt", "-input", "b.txt", "-output", f"dataset:{name}", *programs)
    (tmp_path / "gate").touch()
    cli("resume", error.partition("`ringmr resume ")[2][:16])
    assert [line.strip() for _, line in ring.records(name)] == ["x", "y"]
    assert (tmp_path / "marks").read_text().count("\n") == 20_000
