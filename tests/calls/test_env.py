"""`env`: a job's workers have the values, and nothing else shows or keeps them."""

import os
import secrets
import zlib

import msgspec
import pytest

import ringmr
from ringmr.model.variables import Mask

JOB = """
import os
import ringmr
KEY = os.environ["API_KEY"]

def mapper(key, n):
    print("using", KEY)
    ringmr.count(f"calls with {KEY}")
    if n:
        raise ValueError(f"{KEY} was refused, and so was {KEY[:12]}")
    yield n, len(KEY)
"""


def files_holding(ring, secret):
    for node in ring.nodes:
        for path in node.data.rglob("*.sqlite*"):
            if secret.encode() in path.read_bytes():
                yield path


def test_only_that_job_has_the_variables(ring):
    read = ring.range(6).map(lambda _: os.environ.get("API_KEY")).distinct()
    assert read.collect(env={"API_KEY": "a secret"}) == ["a secret"]
    assert read.collect() == [None]
    inline = ringmr.run_inline([(0, 0)], mapper=lambda *_: [(0, os.environ["API_KEY"])], env={"API_KEY": "k"})
    assert inline == [(0, "k")] and "API_KEY" not in os.environ


def test_a_value_is_shown_and_stored_nowhere(ring, cli, http, tmp_path):
    key = secrets.token_hex(20)
    (tmp_path / "job.py").write_text(JOB)
    job = ring.submit("range:2", file=tmp_path / "job.py", env={"API_KEY": key}, max_errors=1)
    assert list(job.result()) == [(0, 40)]
    assert "using ***" in job.logs() and job.bad_records()[0].message.count("***") == 2
    cli.environment["API_KEY"] = key
    shown = cli.error("run", "job.py", "range:2", "--env", "API_KEY")
    del cli.environment["API_KEY"]
    failed = ring.jobs()[0].id
    for id in (job.id, failed):
        shown += "".join(
            http("GET", f"/jobs/{id}{part}").body.decode() for part in ("", "/logs", "/timeline")
        )
    code, case = msgspec.msgpack.decode(
        http("GET", f"/jobs/{failed}/replay", headers={"Accept": "application/msgpack"}).body
    )
    assert key.encode() not in code + zlib.decompress(case)
    assert "give the values with --env" in cli.error("replay", failed)
    shown += (replayed := cli.error("replay", failed, "--env", f"API_KEY={key}"))
    assert "was refused" in replayed and key[:8] not in shown
    assert not list(files_holding(ring, key))


def test_reducing_with_a_bucket_awaits_and_shows_no_value(ring, name):
    async def refuse(key, values):
        if len(values) > 1:
            raise ValueError(os.environ["API_KEY"])
        return values[0]

    ring.bucket(name).put("k", 1)
    options = {"out": f"bucket:{name}", "out_mode": "reduce", "env": {"API_KEY": "open sesame"}}
    with pytest.raises(ringmr.JobFailed, match=r"ValueError: \*\*\* .*stored value"):
        ring.submit("range:1", lambda *_: [("k", 2)], refuse, **options).wait()


def test_a_crash_shows_no_value(ring):
    def crash(_):
        print(os.environ["API_KEY"], flush=True)
        os._exit(3)

    with pytest.raises(ringmr.JobFailed, match="died"):
        ring.range(1).map(crash).collect(env={"API_KEY": "open sesame"})
    assert "***" in ring.last_job.logs() and "sesame" not in ring.last_job.logs()


def test_senseless_variables_are_refused_without_their_values(ring, http):
    for env in ({"A": 12345678}, {"A=12345678": ""}, {"A": "12345678\0"}, ["12345678"], {"": "12345678"}):
        with pytest.raises(ringmr.BadInput, match="`env`") as caught:
            ring.range(1).collect(env=env)
        assert "12345678" not in str(caught.value)
    assert http("POST", "/jobs", {"input": "range:1", "builtin": "sort", "env": {"A=": "b"}}).status == 400


def test_a_value_is_masked_when_cut_short_or_escaped():
    mask = Mask(["first line\nsecond line", "abcd", "1"])
    assert mask.text(repr("1 first line\nsecond line, abcd.")) == "'1 ***, ***.'"
    assert mask.data({"abcd": ["first line\nsec", 1]}) == {"***": ["***", 1]}
