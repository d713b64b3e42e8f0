"""Listing, selecting, removing and replacing a dataset's files, and appending a job's output."""

import gzip
import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ringmr import BadInput, Conflict, JobFailed, NotFound
from ringmr.model.dataset_files import matcher
from support.interfaces import eventually


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def values(ring, name):
    return [value for _, value in ring.records(name)]


def paths(files):
    return [file.path for file in files]


@pytest.mark.parametrize("glob", ["*.txt", "a", "*/*.txt", "**/b.txt", "a/**", "[ab]*/?", "**/c/*", "*"])
def test_a_glob_chooses_what_it_would_on_disk(tmp_path, glob):
    names = ["b.txt", "a/b.txt", "a/c/b.txt", "ab/c/d.csv", "ab/x.txt", "c/d"]
    for name in names:
        write(tmp_path / name, "")
    found = [each for match in tmp_path.glob(glob) for each in [match, *match.rglob("*")] if each.is_file()]
    assert set(filter(matcher(glob), names)) == {str(each.relative_to(tmp_path)) for each in found}


def test_many_changes_match_a_dict_of_files(ring, name, tmp_path):
    chance, model = random.Random(1), {}
    for step in range(70):
        if model and chance.random() < 0.2:
            day = chance.choice(sorted(model)).partition("/")[0]
            gone = [path for path in model if path.startswith(day + "/")]
            assert values(ring, f"dataset:{name}?files={day}/*") == [line for p in gone for line in model[p]]
            assert paths(ring.remove(name, files=f"{day}/*")) == gone
            shutil.rmtree(tmp_path / day)
            model = {path: lines for path, lines in model.items() if path not in gone}
            continue
        changed = {f"d{chance.randrange(9)}/{chance.randrange(20)}.txt" for _ in range(chance.randint(1, 4))}
        for path in sorted(changed):
            model.pop(path, None)
            model[path] = [f"{step} {path} {n} {'x' * 80}" for n in range(chance.choice([1, 20, 20, 300]))]
            write(tmp_path / path, "".join(line + "\n" for line in model[path]))
        assert sorted(ring.put(name, tmp_path, replace=True).added) == sorted(changed)
    listed = [(file.path, file.records, file.size) for file in ring.files(name)]
    assert listed == [(path, len(lines), (tmp_path / path).stat().st_size) for path, lines in model.items()]
    assert ring.dataset(name).collect() == [line for lines in model.values() for line in lines]
    (info,) = (each for each in ring.datasets() if each.name == name)
    assert (info.files, info.records, info.size) == (
        len(listed),
        *(sum(row[at] for row in listed) for at in (1, 2)),
    )


def test_an_append_neither_fetches_nor_rewrites_the_manifest(ring, http, name, tmp_path):
    for number in range(1500):
        write(tmp_path / "old" / f"{number}.txt", f"{number}\n")
    ring.put(name, tmp_path / "old")
    for number in range(40):
        ring.put(name, write(tmp_path / "new" / f"n{number}.txt", f"{number:<999}\n" * 2), append=True)
    eventually(lambda: sum(block.inline is not None for block in ring.find(name).blocks) < 20)
    assert len(ring.find(name).blocks) < 25
    assert len(http("POST", f"/datasets/{name}/lookup", {"keys": ["path 7.txt"]}).json()["files"]) == 1
    assert ring.put(name, tmp_path, append=True).added == []
    assert sum(ring.dataset(name).map(int).collect()) == sum(range(1500)) + 2 * sum(range(40))


def test_removing_frees_the_blocks_and_parts_of_blocks_of_one_upload(ring, http, name, tmp_path):
    for file, lines in {"a.txt": 500, "b.txt": 500, "c.txt": 90_000, "d.txt": 500}.items():
        write(tmp_path / file, f"{file:<99}\n" * lines)
    ring.put(name, tmp_path)
    before = ring.find(name).blocks
    ring.remove(name, files="[ad].txt")
    after = ring.find(name).blocks
    gone = set(before) - set(after)
    assert set(before) & set(after) and len(gone) == 2
    assert sum(block.size for block in after) < 90_600 * 100
    eventually(lambda: all(http("GET", f"/blocks/{block.name}").status != 200 for block in gone))
    assert ring.dataset(name).count() == 90_500
    assert ring.put(name, tmp_path, append=True).added == ["a.txt", "d.txt"]


def test_columns_formats_and_bounds_follow_the_files(ring, name, tmp_path):
    pq.write_table(pa.table({"n": [1, 2]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"n": [0.5], "extra": ["x"]}), tmp_path / "b.parquet")
    write(tmp_path / "c.csv", "n,other\n")
    write(tmp_path / "d.csv", "n,more\n7,y\n")
    ring.put(name, tmp_path)
    assert ring.to_arrow(f"{name}?files=d.csv").to_pylist() == [{"n": 7, "more": "y"}]
    ring.remove(name, files="[bc].*")
    ring.get(name, tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out")) == ["a.parquet", "d.csv"]
    ring.remove(name, files="*.csv")
    assert ring.to_arrow(name) == pa.table({"n": [1, 2]})
    assert ring.sql(f'SELECT n FROM "{name}" WHERE n > 1').fetchall() == [(2,)]
    assert ring.find(name).format == "parquet"


@pytest.mark.slow
def test_every_interface_selects_and_removes(ring, cli, http, name, tmp_path):
    for path in ("day=1/a.jsonl", "day=2/a.jsonl", "day=3/a.jsonl"):
        write(tmp_path / "in" / path, json.dumps({"n": int(path[4])}) + "\n")
    ring.put(name, tmp_path / "in")
    chosen = f"dataset:{name}?files=day=[12]/*"
    assert ring.dataset(chosen).map(lambda row: row["n"]).collect() == [1, 2]
    assert ring.sql(f'SELECT sum(n) FROM "{chosen}"').fetchall() == [(3,)]
    assert len(ring.take(chosen, 5)) == len(cli("cat", chosen).splitlines()) == 2
    assert http("GET", f"/datasets/{name}?files={quote('day=3')}").lines()[0]["n"] == 3
    assert [file["records"] for file in json.loads(cli("ls", name, "--json"))] == [1, 1, 1]
    assert "day=1/a.jsonl" in cli.run("rm", name, "--files", "day=1*").stderr
    assert "no file" in cli.error("rm", name, "--files", "day=1*")
    assert http("DELETE", f"/datasets/{name}?file=day=2").status == 400
    assert http("DELETE", f"/datasets/{name}?files=day=2").json()[0]["path"] == "day=2/a.jsonl"
    put = http("PUT", f"/datasets/{name}?replace=true&filename=day=3/a.jsonl", '{"n": 9}\n').json()
    assert put["replaced"] == ["day=3/a.jsonl"] and [row["n"] for row in values(ring, name)] == [9]
    with pytest.raises(NotFound, match="no file"):
        ring.dataset(chosen).count()


def test_a_name_may_look_like_a_selection(ring, name, tmp_path):
    ring.put(name, write(tmp_path / "a.txt", "short\n"))
    ring.put(odd := f"{name}?files=a.txt", write(tmp_path / "b.txt", "odd\n"))
    assert ring.dataset(f"dataset:{odd}").collect() == values(ring, f"{odd}?files=b*") == ["odd"]
    ring.remove(odd)
    assert values(ring, odd) == ["short"]


def test_replacing_follows_a_log_that_grew_and_was_rotated(ring, name, tmp_path):
    ring.put(name, log := write(tmp_path / "app.log", "a\n"))
    write(log, "a\nb\n")
    assert ring.put(name, tmp_path, append=True, replace=True).replaced == ["app.log"]
    write(log, "a\nb\nc\n").rename(tmp_path / "app.log.1")
    write(log, "d\n")
    ring.put(name, tmp_path, replace=True)
    assert sorted(values(ring, name)) == list("abcd")


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_second_name_for_a_file_is_skipped(ring, name, tmp_path, is_stored):
    log = write(tmp_path / "app.log.1", "1\n")
    if is_stored:
        ring.put(name, tmp_path)
    Path(f"{log}.gz").write_bytes(gzip.compress(b"1\n"))
    os.link(log, tmp_path / "link.txt")
    for _ in range(2):
        ring.put(name, tmp_path, append=True)
        assert values(ring, name) == ["1"]


def test_a_file_that_was_moved_by_copying_is_refused(ring, name, tmp_path):
    ring.put(name, log := write(tmp_path / "d1.log", "1\n"))
    write(tmp_path / "done" / "d1.log", "1\n")
    log.unlink()
    with pytest.raises(Conflict, match="may be a copy"):
        ring.put(name, tmp_path, append=True)


def test_jobs_append_side_by_side_and_their_outputs_are_files(ring, name, tmp_path):
    ring.put(name, write(tmp_path / "in" / "a.csv", "n,m\n0,0\n"))
    with ThreadPoolExecutor(3) as threads:
        rows = [ring.range(n, n + 1).map(lambda n: {"n": n, "k": "x"}) for n in (1, 2, 3)]
        jobs = list(threads.map(lambda each: each.save(name, append=True), rows))
    assert sorted(paths(ring.files(name))) == sorted(["a.csv", *(f"job-{job.id}" for job in jobs)])
    assert ring.sql(f'SELECT sum(n), count(k) FROM "{name}"').fetchall() == [(6, 3)]
    assert ring.dataset(f"{name}?files=job-{jobs[1].id}").collect() == [{"n": 2, "k": "x"}]
    ring.get(name, tmp_path / "out")
    assert sorted(row["n"] for row in ring.dataset(tmp_path / "out").collect()) == [0, 1, 2, 3]
    ring.remove(name, files=f"job-{jobs[0].id}")
    assert sorted(ring.to_arrow(name)["n"].to_pylist()) == [0, 2, 3]
    assert jobs[1].take(5) == [(None, {"n": 2, "k": "x"})]
    with pytest.raises(NotFound, match="removed or replaced"):
        jobs[0].take(5)


def test_records_of_another_kind_are_refused(ring, cli, name, tmp_path):
    ring.put(name, text := write(tmp_path / "a.txt", "a b\n"))
    ring.dataset(name).map(str.upper).save(name, append=True)
    with pytest.raises(JobFailed, match=r"holds lines of text, so \(key, value\) pairs cannot"):
        ring.submit(name, builtin="wordcount", out=name, append=True).wait()
    assert ring.dataset(name).collect() == ["a b", "A B"]
    for _ in range(2):
        cli("run", "wordcount", text, "--out", f"{name}-counts", "--append")
    assert sorted(ring.records(f"{name}-counts")) == [("a", 1), ("a", 1), ("b", 1), ("b", 1)]
    with pytest.raises(BadInput, match="pairs, so lines of text cannot"):
        ring.put(f"{name}-counts", text, append=True)
    with pytest.raises(BadInput, match="append or overwrite"):
        ring.range(1).save(name, append=True, overwrite=True)


def test_a_compacted_table_goes_on_ingesting(ring, name, tmp_path):
    compact = f'CREATE OR REPLACE TABLE "{name}" AS SELECT DISTINCT * FROM "{name}"'
    for day, zip in enumerate(["01067", "80331", "10115"]):
        write(tmp_path / f"{day}.csv", f"day,zip\n{day},{zip}\n{day},{zip}\n")
        assert ring.put(name, tmp_path, append=True).added == [f"{day}.csv"]
        assert ring.sql(f'SELECT count(*), max(typeof(zip)) FROM "{name}"').fetchall() == [
            (day + 2, "VARCHAR")
        ]
        ring.sql(compact)
    write(tmp_path / "0.csv", "day,zip\n9,9\n")
    with pytest.raises(Conflict, match="mixed its records"):
        ring.put(name, tmp_path, replace=True)
    ring.remove(name, files="*")
    assert len(ring.put(name, tmp_path, append=True).added) == 3


def test_a_file_that_was_stored_empty_is_replaced_under_its_own_path(ring, tmp_path, name):
    (tmp_path / "app.log").touch()
    ring.put(name, tmp_path)
    (tmp_path / "app.log").write_text("one\n")
    assert ring.put(name, tmp_path, replace=True).replaced == ["app.log"]
    assert [(file.path, file.records) for file in ring.files(name)] == [("app.log", 1)]
    assert ring.dataset(name).collect() == ["one"]
