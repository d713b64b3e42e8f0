import pytest

import ringmr

JOB = """
import limits
def mapper(key, value):
    amount = value.pop("amount")
    yield key[0], limits.TOTAL // amount
def reducer(key, values):
    values.sort()
    assert len(values) < limits.VALUES, "too many"
    return len(values)
"""


def failed(job):
    with pytest.raises(ringmr.JobFailed):
        job.wait()
    return job.id


def submit(ring, name, folder, pairs):
    (folder / "job.py").write_text(JOB)
    (folder / "limits.py").write_text("TOTAL = 12\nVALUES = 3")
    ring.put_records(name, pairs)
    job = failed(ring.submit(name, file=folder / "job.py"))
    ring.remove(name)
    return job


def test_the_debugger_opens_on_the_record_as_it_was(ring, name, cli, tmp_path):
    pairs = [((n, b"id"), {"amount": n - 70, "tags": {n}}) for n in range(100)]
    job = submit(ring, name, tmp_path, pairs)
    (tmp_path / "limits.py").unlink()
    done = cli.run("replay", job, "--pdb", stdin=b"p (key, amount, value, limits.TOTAL)\nlist\nquit\n")
    assert "((70, b'id'), 0, {'tags': {70}}, 12)" in done.stdout.decode()
    assert "->\t    yield key[0], limits.TOTAL // amount" in done.stdout.decode()
    assert done.returncode == 1 and "ZeroDivisionError" in done.stderr

    (tmp_path / "fixed.py").write_text(JOB.replace("// amount", "// (amount or 1); print('mapped', key)"))
    assert cli("replay", job, "--job", "fixed.py") == "mapped (70, b'id')\n"


def test_a_reducer_gets_its_key_and_values_again(ring, name, cli, tmp_path):
    pairs = [((n,), {"amount": 1}) for n in range(100)] + [((7,), {"amount": n}) for n in (2, 3)]
    job = submit(ring, name, tmp_path, pairs)
    done = cli.run("replay", job, "--pdb", stdin=b"p (key, values)\n")
    assert "(7, [4, 6, 12])" in done.stdout.decode()
    assert "AssertionError: too many" in done.stderr


@pytest.mark.slow
def test_functions_a_combiner_and_a_file_are_replayed(ring, cli, tmp_path):
    (tmp_path / "in.txt").write_text("1\n2\nthree\n")
    job = failed(ring.submit(tmp_path / "in.txt", lambda key, value: [(key, int(value))]))
    said = cli.error("replay", job)
    assert "'three' from in.txt, line 3" in said and "ValueError: invalid literal" in said

    job = failed(
        ring.submit(tmp_path / "in.txt", reducer=lambda k, v: 0, combiner=lambda key, values: sum(values))
    )
    assert "['1', '2', 'three']" in cli.run("replay", job, "--pdb", stdin=b"p values\n").stdout.decode()


def test_only_a_failed_job_is_replayed(ring, name, cli):
    ring.put_records(name, [(1, 2)])
    job = ring.submit(name, reducer="sum")
    job.wait()
    assert "is done; only a failed job" in cli.error("replay", job.id)


def test_a_whole_file_and_a_row_of_a_dataset_are_replayed(ring, cli, tmp_path):
    (tmp_path / "in.csv").write_text("n,zip\n1,007\n0,008\n")
    job = failed(
        ring.submit(tmp_path / "in.csv", lambda name, file: [(name, int(file.read(5)))], format="file")
    )
    assert "base 10: b'n,zip'" in cli.error("replay", job)
    job = failed(ring.dataset(tmp_path / "in.csv").map(lambda row: 1 / row["n"]).submit())
    assert "{'n': 0, 'zip': '008'}" in cli.run("replay", job, "--pdb", stdin=b"p row\n").stdout.decode()
