"""The start of datasets, results and buckets as tables."""

import pytest

import ringmr

FILES = {
    "a.txt": ("one\ttwo\n\n" + "é" * 400, ["value"], [["one\ttwo"], [""], ["é" * 300 + "…"]]),
    "a.csv": ('n,text\n9007199254740993,"a,b"\n', ["n", "text"], [["9007199254740993", "a,b"]]),
    "a.jsonl": ('{"a": null}\n{"b": [1, 2], "a": 1.5}\n', ["a", "b"], [[None, ""], ["1.5", "[1,2]"]]),
    "broken.jsonl": ('{"a": 1}\n{"a": \n', ["value"], [['{"a":1}'], ['{"a": ']]),
    "empty.txt": ("", ["value"], []),
}


@pytest.mark.parametrize("file", FILES)
def test_a_file_shows_its_records(ring, http, name, tmp_path, file):
    content, columns, rows = FILES[file]
    (tmp_path / file).write_text(content)
    ring.put(name, tmp_path / file)
    expected = {"columns": columns, "rows": rows, "more": False, "records": len(rows)}
    assert http("GET", f"/datasets/{name}/preview").json() == expected


def test_whole_files_are_listed(ring, http, name, tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\xff" * 7)
    ring.put(name, tmp_path / "a.bin", format="file")
    assert http("GET", f"/datasets/{name}/preview").json()["rows"] == [["a.bin", "7"]]


def test_a_result_shows_its_first_pairs(ring, http):
    job = ring.submit("range:500", mapper=lambda _, n: [((n, "\ud800"), 10**20 + n)], sort=True)
    job.wait()
    assert http("GET", f"/jobs/{job.id}/preview").json() == {
        "columns": ["key", "value"],
        "rows": [[f'[{n},"\\ud800"]', str(10**20 + n)] for n in range(50)],
        "more": True,
        "records": 500,
    }


def test_a_failed_job_has_no_preview(ring, http):
    job = ring.submit("range:1", mapper=lambda _, n: [(n, 1 / n)])
    with pytest.raises(ringmr.JobFailed):
        job.wait()
    assert http("GET", f"/jobs/{job.id}/preview").status == 409


def test_a_bucket_shows_keys_by_prefix(ring, http, name):
    others = [("x-bytes", b"\0\1"), ("x-text", "😀" * 2000)]
    ring.bucket(name).put_many([(f"k{n:02}", {"n": n}) for n in range(60)] + others)
    first = http("GET", f"/buckets/{name}/preview").json()
    assert first["more"]
    assert first["rows"] == [[f"k{n:02}", f'{{"n":{n}}}', "application/json"] for n in range(50)]
    chosen = http("GET", f"/buckets/{name}/preview?prefix=x-").json()
    assert not chosen["more"]
    assert [row[:2] for row in chosen["rows"]] == [["x-bytes", "2 bytes"], ["x-text", "😀" * 300 + "…"]]
    assert http("GET", f"/buckets/{name}-not/preview").status == 404
