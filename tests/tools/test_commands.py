"""`--include`, `--file`, `--inline`, and what `ringmr job` tells."""

import re

import pytest

JOB = """
import importlib, pathlib, ringmr
def setup():
    global skipped, plugin
    skipped = open("skip.txt").read().split() + pathlib.Path(__file__).with_name("more").read_text().split()
    plugin = importlib.import_module(ringmr.params["plugin"])
def mapper(key, row):
    ringmr.count("rows")
    if row["name"] not in skipped:
        yield plugin.change(row["name"]), row["n"]
reducer = "sum"
"""


@pytest.mark.parametrize("where", [[], ["--inline"]])
@pytest.mark.slow
def test_side_data_includes_and_parameters(cli, tmp_path, where):
    (tmp_path / "far").mkdir()
    files = {
        "job.py": JOB,
        "far/loud.py": "change = str.upper",
        "skip.txt": "x",
        "more": "y",
        "in.csv": "name;n\nb;1\nx;2\na;3\ny;4\nb;5\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    sent = "--include", "far", "--file", "skip.txt", "--file", "more", "--param", "plugin=loud"
    done = cli.run("run", "job.py", "in.csv", "--sort", *sent, *where)
    assert done.stdout == b"A\t3\nB\t6\n", done.stderr
    assert "rows: 5" in done.stderr


def test_inline_needs_no_ring_and_stops_at_a_breakpoint(fresh_cli, tmp_path):
    (tmp_path / "in.txt").write_text("1\nstop\n")
    (tmp_path / "job.py").write_text(
        "def mapper(key, value):\n    if value == 'stop':\n        breakpoint()\n    yield key, int(value)"
    )
    done = fresh_cli.run("run", "--inline", "job.py", "in.txt", stdin=b"p value * 2\ncontinue\n")
    assert b"'stopstop'" in done.stdout
    assert done.returncode == 1 and "in.txt, line 2" in done.stderr and "ValueError" in done.stderr
    assert "--out needs a ring" in fresh_cli.error("run", "--inline", "job.py", "in.txt", "--out", "x")


def test_a_jobs_page_shows_skew_and_the_key_behind_it(ring, name, cli):
    ring.put_records(name, [("hot" if n % 10 else n, f"{n:100}") for n in range(5000)])
    job = ring.submit(name, reducer=lambda key, values: len(values))
    job.wait()
    page = cli("job", job.id)
    assert "'hot' (about 4,500)" in page
    assert float(re.findall(r"([\d.]+)x", page)[-1]) > 1.5
