import hashlib
import json
import re
import signal
import socket
import stat
import subprocess
import sys
import time

import pytest

from support.interfaces import eventually

GUTENBERG_SHA256 = "827b1e1756cf152b5c4265d64bfda14ee61c3da364ec70639f3d54baa713f06e"


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "books").mkdir()
    (tmp_path / "books" / "a.txt").write_text("to be or\nnot to\tbe\n")
    (tmp_path / "books" / "b.txt").write_text("be")
    (tmp_path / "slow.py").write_text("import time\ndef mapper(key, value):\n    time.sleep(600)\n")


def test_run_needs_no_ring_and_leaves_nothing(fresh_cli, tmp_path):
    (tmp_path / "temp").mkdir()
    fresh_cli.environment["TMPDIR"] = str(tmp_path / "temp")
    assert fresh_cli("run", "wordcount", "books", "--sort") == "be\t3\nnot\t1\nor\t1\nto\t2\n"
    assert not list((tmp_path / "temp").iterdir())
    assert "ringmr up" in fresh_cli.error("run", "wordcount", "books", "--out", "counts")


@pytest.mark.slow
def test_a_dataset_of_a_ring_that_is_down_is_not_just_called_missing(fresh_cli):
    assert "`ringmr up`" in fresh_cli.error("run", "wordcount", "plays")
    assert "`ringmr up`" in fresh_cli.error("sql", "FROM plays")


def test_https_to_a_node_on_loopback_is_explained(cli, ring):
    cli.environment["RINGMR_URL"] = ring.urls[0].replace("http:", "https:")
    assert "does not speak https" in cli.error("ls")


def test_a_configured_ring_that_is_out_of_reach_is_an_error(fresh_cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        fresh_cli.environment["RINGMR_URL"] = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "cannot reach" in fresh_cli.error("run", "wordcount", "books")


def test_the_built_in_jobs_and_both_output_forms(cli):
    assert cli("run", "grep", "books/*.txt", "--param", "pattern=^n") == "a.txt\tnot to\\tbe\n"
    lines = map(json.loads, cli("run", "sort", "books", "--json").splitlines())
    assert list(lines) == [["be", "b.txt"], ["not to\tbe", "a.txt"], ["to be or", "a.txt"]]


@pytest.mark.slow
def test_a_job_file_with_a_named_output_logs_and_counters(cli, tmp_path, name):
    source = "import ringmr\ndef mapper(path, line):\n    print(path)\n    ringmr.count('lines')\n"
    (tmp_path / "job.py").write_text(source + "    yield 'n', 1\nreducer = 'sum'\n")
    job = cli("run", "job.py", "books", "--out", name, "--detach").strip()
    eventually(lambda: json.loads(cli("job", job, "--json"))["state"] == "done")
    assert cli("cat", name) == "n\t3\n"
    assert cli("logs", job) == "a.txt\na.txt\nb.txt\n"
    assert "lines: 3" in cli("job", job)
    assert job in cli("jobs")


@pytest.mark.slow
def test_errors_name_their_cause(cli, ring, tmp_path, name):
    (tmp_path / "bad.py").write_text("def mapper(path, line):\n    yield 1, int(line)\n")
    message = cli.error("run", "bad.py", "books")
    assert all(part in message for part in ("a.txt, line 1", "'to be or'", '"bad.py", line 2', "ValueError"))
    assert "no file, folder or dataset" in cli.error("run", "wordcount", "nothing*")
    assert "wordcount" in cli.error("run", "wordcunt", "books")
    ring.put_records(name, [])
    (tmp_path / name).touch()
    assert "both a path and a dataset" in cli.error("run", "wordcount", name)


def test_a_reader_that_stops_early_causes_no_noise(cli, ring, name):
    ring.put_records(name, ((number, "x" * 1000) for number in range(20_000)))
    with cli.start("cat", name) as process:
        assert process.stdout.readline().startswith(b"0\tx")
        process.stdout.close()
        assert process.stderr.read() == b""
    with open("/dev/full", "wb") as full, cli.start("cat", name, stdout=full) as process:
        assert process.stderr.read() == b"error: [Errno 28] No space left on device\n"


def test_ctrl_c_cancels_the_job(cli, ring):
    earlier = {job.id for job in ring.jobs()}  # Other tests share the ring, and may use the same name.

    def states():
        return [job.state for job in ring.jobs() if job.name == "slow.py" and job.id not in earlier]

    with cli.start("run", "slow.py", "books") as process:
        eventually(states)
        time.sleep(1)  # The ring knows of the job a moment before the command does.
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert states() == ["cancelled"]


@pytest.mark.slow
def test_up_grow_down_and_up_again_keep_the_data(fresh_cli, tmp_path):
    def states():
        return [node["state"] for node in json.loads(fresh_cli("status", "--json"))["nodes"]]

    fresh_cli("up", "-n", 1)
    assert stat.S_IMODE((tmp_path / "home" / "token").stat().st_mode) == 0o600
    fresh_cli("put", "text", "books")
    urls = fresh_cli("up", "-n", 3)
    assert states() == ["alive"] * 3
    fresh_cli("down")
    assert "no ring is running" in fresh_cli.error("ls")
    assert fresh_cli("up") == urls
    assert states() == ["alive"] * 3
    assert fresh_cli("cat", "text") == "to be or\nnot to\tbe\nbe"


@pytest.mark.slow
def test_a_node_refuses_to_start_wrongly(cli, ring, tmp_path):
    taken, other = ring.nodes[0], ("--port", 0, "--workers", 1)
    assert "already in use" in cli.error("node", "--port", taken.port, "--data", "new")
    assert "locked" in cli.error("node", *other, "--data", taken.data)
    with cli.start("node", *other, "--data", "own") as founder:
        next(line for line in founder.stderr if b"serves ring" in line)
        founder.terminate()
        assert founder.wait() == 0
    assert "another ring" in cli.error("node", *other, "--data", "own", "--join", taken.url)
    (tmp_path / "own" / "format").write_text("ringmr 99")
    assert "ringmr 99" in cli.error("node", *other, "--data", "own")
    cli.environment["RINGMR_TOKEN"] = "wrong"
    assert "token" in cli.error("node", *other, "--data", "new", "--join", taken.url)


def test_help_loads_nothing_heavy():
    code = "import sys, ringmr.cli; print(*{'aiohttp', 'numpy', 'rich', 'msgspec'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


@pytest.mark.slow
def test_the_gutenberg_counts_through_every_interface(cli, http, ring, name, public_data):
    def digest(pairs):
        return hashlib.sha256(
            b"".join(sorted(f"{word} {count}\n".encode() for word, count in pairs))
        ).hexdigest()

    books = public_data / "gutenberg"
    assert (
        digest(line.split("\t") for line in cli("run", "wordcount", books).splitlines()) == GUTENBERG_SHA256
    )
    letters = lambda path, line: ((word, 1) for word in re.findall(r"[^\W\d_]+", line))  # noqa: E731
    assert digest(ring.submit(books, letters, "sum").result()) == GUTENBERG_SHA256
    for book in books.iterdir():
        assert http("PUT", f"/datasets/{name}?append=true", book.read_bytes()).status < 300
    job = http("POST", "/jobs", {"input": name, "builtin": "wordcount"}).json()["id"]
    assert digest(http("GET", f"/jobs/{job}/result?wait=60").lines()) == GUTENBERG_SHA256
