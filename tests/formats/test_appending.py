"""An append stores each file once, however it is reached, and says what it did."""

import gzip
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xxhash import xxh3_64_intdigest

from ringmr import Conflict
from ringmr.data.filesystems.finding import find
from ringmr.data.formats.appending import plan
from ringmr.model.dataset_files import Present
from ringmr.model.manifest import StoredFile


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def lines(ring, name):
    return sorted(line for _, line in ring.records(name))


@pytest.mark.parametrize("seed", range(4))
def test_each_day_is_stored_once_by_any_route(ring, name, tmp_path, monkeypatch, seed):
    chance, root = random.Random(seed), tmp_path / "logs"
    (tmp_path / "link").symlink_to(root)
    texts = {f"2031-01-0{day}": chance.choice("ab") for day in range(1, 7)}
    for day, text in texts.items():
        write(root / day / "app.log", text)
    stored = set()
    for _ in range(10):
        day, other = chance.sample(list(texts), 2)
        monkeypatch.chdir(root / day)
        paths, days = chance.choice(
            [
                (".", {day}),
                ("app.log", {day}),
                (f"../{other}", {other}),
                (tmp_path / "link" / day, {day}),
                (f"{root}/*[{day[-1]}{other[-1]}]/*.log", {day, other}),
                ([root / day, root / other / "app.log"], {day, other}),
            ]
        )
        put = ring.put(name, paths, append=True)
        assert (len(put.added), len(put.skipped)) == (len(days - stored), len(days & stored))
        stored |= days
    assert lines(ring, name) == sorted(texts[day] for day in stored)
    ring.put(name, root, append=True)
    ring.get(name, tmp_path / "out")
    assert sorted(file.read_text() for file in (tmp_path / "out").rglob("*.log")) == sorted(texts.values())


def test_a_day_like_one_that_was_deleted_is_added(ring, name, tmp_path):
    for day in (1, 2):
        ring.put(name, path := write(tmp_path / f"app.log.2031010{day}", "ok"), append=True)
        path.unlink()
    assert lines(ring, name) == ["ok", "ok"]


def test_a_moved_file_is_skipped_and_a_likely_copy_refused(ring, name, tmp_path):
    ring.put(name, write(tmp_path / "new" / "a.txt", "a"))
    shutil.copytree(tmp_path / "new", tmp_path / "backup")
    with pytest.raises(Conflict, match=r"backup/a\.txt may be a copy of .*new/a\.txt"):
        ring.put(name, tmp_path / "backup", append=True)
    (tmp_path / "new").rename(tmp_path / "done")
    assert ring.put(name, tmp_path / "done", append=True).skipped == ["a.txt"]
    assert ring.put(name, tmp_path, append=True).added == ["backup/a.txt"]


@pytest.mark.parametrize("days", ["aaaaa", "abacb"])
@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("given", ["", "app.log"])
def test_rotated_logs_are_stored_once(ring, name, tmp_path, days, copies, given):
    current, previous = tmp_path / "app.log", tmp_path / "app.log.1"
    for count, text in enumerate(days, 1):
        for number in range(count - 2, 1, -1):
            (tmp_path / f"app.log.{number}.gz").rename(tmp_path / f"app.log.{number + 1}.gz")
        if previous.exists():
            (tmp_path / "app.log.2.gz").write_bytes(gzip.compress(previous.read_bytes()))
        if current.exists():
            (shutil.copy if copies else shutil.move)(current, previous)
        current.write_text(text)
        ring.put(name, tmp_path / given, append=True)
        assert lines(ring, name) == sorted(days[:count])
    assert ring.put(name, tmp_path, append=True).added == []


def test_a_file_that_grew_or_changed_is_refused_under_any_name(ring, name, tmp_path):
    ring.put(name, log := write(tmp_path / "logs" / "app.log", "a\n"))
    log.write_text("b\n")
    with pytest.raises(Conflict, match=r"'app\.log' with other content"):
        ring.put(name, tmp_path, append=True)
    log.write_text("a\nb\n")
    with pytest.raises(Conflict, match=r"logs/app\.log has grown"):
        ring.put(name, tmp_path, append=True)
    with pytest.raises(Conflict, match=r"app\.log-20310101 has grown"):
        ring.put(name, log.rename(f"{log}-20310101"), append=True)
    assert lines(ring, name) == ["a"]


def test_concurrent_appends_store_each_file_once(ring, name, tmp_path):
    days = [write(tmp_path / f"{day}" / "app.log", "ab"[day % 2]).parent for day in range(4)]
    with ThreadPoolExecutor(9) as threads:
        puts = list(threads.map(lambda path: ring.put(name, path, append=True), [*days, *days, tmp_path]))
    assert lines(ring, name) == list("aabb")
    assert sorted(path for put in puts for path in put.added) == sorted(f.path for f in ring.find(name).files)


def test_files_with_no_origin_are_known_by_their_paths(ring, http, name, tmp_path):
    """HTTP gives none, and neither do the manifests in a data directory of `ringmr 1`."""

    def send(body):
        return http("PUT", f"/datasets/{name}?append=true&filename=1/app.log", body).json()

    assert [(reply["added"], reply["skipped"]) for reply in (send("a"), send("a"))] == [
        (["1/app.log"], []),
        ([], ["1/app.log"]),
    ]
    assert "other content" in send("b")["error"]
    first, second = (write(tmp_path / day / "app.log", "a") for day in "12")
    assert ring.put(name, first, append=True).skipped == ["1/app.log"]
    assert ring.put(name, second, append=True).added == ["app.log"]
    assert ring.put(name, tmp_path.parent / f"{tmp_path.name}*" / "?", append=True).added == []


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_partition_folder_that_is_put_alone_keeps_its_columns(ring, name, tmp_path, format):
    folders = [tmp_path / "year=2031" / path for path in ("day=1", "day=2", "day=3/late")]
    for number, folder in enumerate(folders, 1):
        path = write(folder / f"part.{format}", f"n,m\n{number},0\n")
        if format == "parquet":
            pq.write_table(pa.table({"n": [number], "m": [0]}), path)
        ring.put(name, path if number == 2 else folder, append=number > 1)
    assert ring.put(name, tmp_path, append=True).added == []
    assert ring.to_arrow(name).to_pylist() == [{"n": n, "m": 0, "year": 2031, "day": n} for n in (1, 2, 3)]


def test_a_parquet_file_is_known_from_a_manifest_of_the_first_release(tmp_path):
    pq.write_table(pa.table({"n": [1]}), tmp_path / "a.parquet")
    data = (tmp_path / "a.parquet").read_bytes()
    counted = data + data[-100:]
    entry = msgspec.convert(["a.parquet", len(counted), xxh3_64_intdigest(counted), "utf-8", 1], StoredFile)
    assert plan(find(tmp_path), lambda keys: Present("parquet", files=[entry]), {}).skipped == ["a.parquet"]


@pytest.mark.slow
def test_the_command_says_what_it_added_and_skipped(cli, name, tmp_path):
    write(tmp_path / "in" / "a.txt", "a")
    cli("put", name, "in")
    write(tmp_path / "in" / "b.txt", "b")
    said = cli.run("put", name, "in", "--append").stderr.splitlines()
    assert said[1:] == ["added 1 file: b.txt", "skipped 1 file that it had already: a.txt"]
