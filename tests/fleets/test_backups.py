"""Backups and restores between two real rings that differ in their nodes and their partitions."""

import json
import os
import random
import re
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringmr
from faults.nodes import wipe_together
from faults.rig import Rig
from ringmr_node.frontends.backup import layout
from support.interfaces import Cli, Http, eventually

KEYS = {f"key{number}": {"n": number} for number in range(300)} | {"": b"\0\xff", "é?/": "text"}
VIEWS = {"sums": {"map": "function (doc) { if (doc.n) emit(doc.n % 2, doc.n) }", "reduce": "_sum"}}


@pytest.fixture(scope="module")
def rigs():
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            rigs = [stack.enter_context(Rig(*each)) for each in ((2,), (1, "--partitions", "17"))]
        yield rigs


@pytest.fixture
def rings(rigs):
    """Two empty rings."""
    both = [rig.ring for rig in rigs]
    for ring in both:
        for dataset in ring.datasets():
            ring.remove(dataset.name)
        for bucket in ring.buckets():
            ring.bucket(bucket.name).drop()
    return both


def noise(seed, count=3, size=30_000):
    generator = random.Random(seed)
    return [(number, generator.randbytes(size)) for number in range(count)]


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def contents(ring):
    datasets = {each.name: list(ring.records(each.name)) for each in ring.datasets()}
    return datasets, {each.name: dict(ring.bucket(each.name).items()) for each in ring.buckets()}


def test_a_restored_ring_has_the_same_data_files_and_views(rings, tmp_path):
    source, target = rings
    (tmp_path / "odd.csv").write_bytes("nom;âge\nZoé;007\n".encode("latin-1"))
    source.put("mixed", tmp_path / "odd.csv", encoding="latin-1", delimiter=";")
    source.put_records("pairs", noise(1))
    source.put_records("pairs", noise(2, 1, 10), append=True)
    source.put_records("none", [])
    source.bucket("keys").put_many(KEYS)
    source.bucket("keys").views.define("design", VIEWS)
    source.bucket("empty").create()
    source.backup(tmp_path / "backup")

    assert target.restore(tmp_path / "backup").counters["keys"] == len(KEYS)
    datasets, buckets = contents(target)
    assert (datasets, buckets) == contents(source)
    assert datasets["pairs"] == noise(1) + noise(2, 1, 10) and buckets == {"keys": KEYS, "empty": {}}
    assert [target.files(name) for name in datasets] == [source.files(name) for name in datasets]
    again = target.put("mixed", tmp_path / "odd.csv", append=True, encoding="latin-1", delimiter=";")
    assert again.skipped == ["odd.csv"]
    sums = target.bucket("keys").views.query("design", "sums", group=True)
    assert [row.value for row in sums] == [sum(range(0, 300, 2)), sum(range(1, 300, 2))]


def test_a_later_backup_copies_only_changes_and_drops_what_is_gone(rings, tmp_path):
    source, target = rings
    source.put_records("stays", noise(1))
    source.put_records("goes", noise(2))
    source.bucket("keys").put_many(KEYS)
    (tmp_path / "notes.txt").write_text("not a part of it")
    assert source.backup(tmp_path).counters["bytes_copied"] > 180_000
    assert "bytes_copied" not in source.backup(tmp_path).counters

    source.remove("goes")
    source.put_records("stays", noise(3, 1), append=True)
    assert 30_000 < source.backup(tmp_path).counters["bytes_copied"] < 31_000
    assert sum(path.stat().st_size for path in files_in(tmp_path)) < 140_000
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup-00000003.json", "data", "notes.txt"]

    with pytest.raises(ringmr.Conflict, match="another ring"):
        target.backup(tmp_path)
    target.restore(tmp_path)
    assert contents(target) == ({"stays": noise(1) + noise(3, 1)}, {"keys": KEYS})
    assert "bytes_copied" not in target.backup(tmp_path).counters
    with pytest.raises(ringmr.Conflict, match="another ring"):
        source.backup(tmp_path)
    for _ in range(2):  # Its own backup is not trusted either.
        assert source.backup(tmp_path, overwrite=True).counters["bytes_copied"] > 100_000


def test_a_restore_replaces_only_when_told_to(rings, tmp_path):
    source, _ = rings
    source.put_records("pairs", noise(1))
    source.bucket("keys").put_many(KEYS)
    source.backup(tmp_path)
    source.put_records("pairs", noise(2), overwrite=True)
    source.bucket("keys").put("later", 1)
    source.bucket("keys").views.define("later", VIEWS)
    changed = contents(source)
    with pytest.raises(ringmr.Conflict, match="'pairs', 'bucket:keys' already"):
        source.restore(tmp_path)
    with pytest.raises(ringmr.NotFound, match="no 'keys'; it has pairs, bucket:keys"):
        source.restore(tmp_path, "keys")
    assert contents(source) == changed
    source.restore(tmp_path, "bucket:keys", overwrite=True)
    assert contents(source) == ({"pairs": noise(2)}, {"keys": KEYS})
    with pytest.raises(ringmr.NotFound):
        source.bucket("keys").views.get("later")


def test_any_damaged_file_is_refused_by_name_and_mended_by_the_next_backup(rings, tmp_path):
    source, target = rings
    with pytest.raises(ringmr.NotFound, match="no finished backup"):
        target.restore(tmp_path)
    source.put_records("pairs", noise(1))
    source.bucket("keys").put_many(KEYS)
    source.backup(tmp_path)
    files = list(files_in(tmp_path))
    assert len(files) == 4
    for path in files:
        sound = path.read_bytes()
        for damaged in sound[:-9], bytes([sound[0] ^ 1]) + sound[1:]:
            path.write_bytes(damaged)
            with pytest.raises((ringmr.BadInput, ringmr.JobFailed), match=f"is damaged: {path}"):
                target.restore(tmp_path)
        path.write_bytes(sound)
    head = tmp_path / "backup-00000001.json"
    head.write_text((sound := head.read_text()).replace("backup 1", "backup 9"))
    for refused in target.restore, source.backup:
        with pytest.raises(ringmr.BadInput, match="format 'ringmr backup 9'"):
            refused(tmp_path)
    assert contents(target) == ({}, {})

    head.write_text(sound)
    largest = max(files, key=lambda path: path.stat().st_size)
    largest.write_bytes(bytes(largest.stat().st_size))
    source.backup(tmp_path)
    target.restore(tmp_path)
    assert contents(target) == ({"pairs": noise(1)}, {"keys": KEYS})


def test_a_backup_that_fails_leaves_the_one_before(rings, tmp_path):
    source, target = rings
    source.put_records("pairs", noise(1))
    source.backup(tmp_path)
    source.put_records("pairs", noise(2), overwrite=True)
    source.backup(other := tmp_path / "other")
    largest = max(files_in(other), key=lambda path: path.stat().st_size)
    (obstacle := tmp_path / "data" / "00000002" / largest.parent.name / largest.name).mkdir(parents=True)
    with pytest.raises(ringmr.JobFailed, match=f"cannot write {obstacle}"):
        source.backup(tmp_path)
    target.restore(tmp_path)
    assert list(target.records("pairs")) == noise(1)


def test_over_http_and_for_an_empty_ring(rigs, rings, tmp_path):
    source, target = (Http(ring.urls[0], ring.token) for ring in rings)
    for http, route in (source, "/backup"), (target, "/restore"):
        for bad in (
            {},
            {"path": "relative"},
            {"path": "gs://a/b"},
            {"path": "/\0"},
            {"path": "/a", "other": 1},
        ):
            assert http("POST", route, bad).status == 400
        reply = http("POST", route, {"path": str(tmp_path)})
        assert http("GET", f"{reply.headers['Location']}?wait=60").json()["state"] == "done"
    for node in rigs[0].nodes:
        assert source("POST", "/backup", {"path": str(node.data / "inside")}).status == 400


@pytest.mark.slow
def test_on_s3_from_the_command_line(rings, real_s3, tmp_path):
    source, target = rings
    source.put_records("pairs", noise(1))
    source.bucket("keys").put_many(KEYS)
    one, other = (Cli(tmp_path, RINGMR_URL=ring.urls[0], RINGMR_TOKEN=ring.token) for ring in rings)
    one("backup", url := f"s3://{real_s3.name}/a [b]?/")
    source.put_records("pairs", noise(2), overwrite=True)
    job = source.job(one("backup", url, "--detach").strip())
    assert job.wait().counters["bytes_copied"] < 91_000 and len(real_s3.keys()) == 4
    other("restore", url)
    assert contents(target) == ({"pairs": noise(2)}, {"keys": KEYS})
    assert "already" in other.error("restore", url, "pairs")


@pytest.mark.slow
def test_a_long_manifest_keeps_its_bounds_and_the_files_that_a_job_absorbed(rigs, rings, tmp_path):
    source, target = rings
    (logs := tmp_path / "logs").mkdir()
    for number in range(400):
        (logs / f"{number:03}.txt").write_text(f"line {number}\n" * 20)
    source.put("logs", logs)
    source.put("rewritten", logs)
    source.dataset("rewritten").map(str.upper).save("rewritten", overwrite=True)
    pq.write_table(pa.table({"n": range(50_000)}), tmp_path / "numbers.parquet")
    source.put("numbers", tmp_path / "numbers.parquet")
    source.backup(tmp_path / "backup")
    target.restore(tmp_path / "backup")
    assert contents(target) == contents(source)
    for name in "logs", "rewritten":
        assert len(target.put(name, logs, append=True).skipped) == 400
    before, after = source.find("numbers"), target.find("numbers")
    assert [after.bounds[each.name] for each in after.blocks] == list(before.bounds.values()) != []

    blocks = [rigs[1].nodes[0].data / "blocks" / each.name for each in after.blocks]
    assert all(block.exists() for block in blocks)
    target.remove("numbers")
    eventually(lambda: not any(block.exists() for block in blocks))
    assert list(target.records("logs")) == list(source.records("logs"))


@pytest.mark.slow
def test_both_outlive_the_node_that_accepted_them(tmp_path):
    pairs = noise(1, 400, 100_000)
    keys = {f"key{number}": "x" * 100 for number in range(20_000)}
    with ringmr.local(5, workers=1) as ring:

        def run_without(node, route):
            reply = Http(node.url, ring.token)("POST", route, {"path": str(tmp_path)})
            node.kill()
            return ring.job(json.loads(reply.body)["id"]).wait()

        ring.put_records("pairs", pairs)
        ring.bucket("keys").put_many(keys)
        status = run_without(ring.nodes[0], "/backup")
        assert len({node for stage in status.stages for node in stage.nodes}) > 1
        ring.bucket("keys").put("key7", "y" * 100)
        assert 0 < ring.backup(tmp_path).counters["bytes_copied"] < 200_000
        ring.remove("pairs")
        ring.bucket("keys").drop()
        run_without(ring.nodes[1], "/restore")
        assert contents(ring) == ({"pairs": pairs}, {"keys": keys | {"key7": "y" * 100}})


def lose_partitions(rig):
    """Wipe and forget all nodes but the last. Of four, it lacks a quarter of the partitions."""
    *dead, survivor = rig.live
    wipe_together(dead)
    ring = rig.ring = rig.connect(survivor)
    eventually(lambda: sum(node.state == "dead" for node in ring.status().nodes) == len(dead))
    for node in dead:
        ring.forget(node.url)


def warns_of_lost_keys(ring):
    return "lost_keys" in [problem.kind for problem in ring.status().problems]


def is_readable(ring, name):
    with suppress(ringmr.DataLost):
        return bool(list(ring.records(name)))


@pytest.mark.slow
def test_losses_stay_listed_and_accepting_them_spares_the_backup(tmp_path):
    with Rig(4) as rig:
        for number in range(80):
            rig.ring.put_records(f"pairs{number}", noise(number, 1))
        rig.ring.backup(folder := tmp_path / "backup")
        assert not warns_of_lost_keys(rig.ring)
        lose_partitions(rig)
        ring, cli = rig.ring, Cli(tmp_path, RINGMR_URL=rig.live[0].url, RINGMR_TOKEN=rig.token)
        damaged = sorted(each.name for each in ring.datasets() if not is_readable(ring, each.name))
        listed = cli.run("losses")
        assert damaged and sorted(re.findall(r"dataset '(\w+)'", listed.stdout.decode())) == damaged
        assert listed.returncode == 3 and b"names and keys were lost" in listed.stdout

        ring.restore(folder, damaged, overwrite=True)
        ring.backup(tmp_path / "another")
        assert warns_of_lost_keys(ring)
        assert cli("losses", "--accept") == "no losses to report\n" and not warns_of_lost_keys(ring)
        with pytest.raises(ringmr.Conflict, match="may have the only copy"):
            ring.backup(folder)


@pytest.mark.slow
def test_a_ring_that_has_lost_keys_does_not_replace_the_backup_that_has_them(tmp_path):
    with Rig(4) as rig:
        buckets = {f"keys{number}": KEYS for number in range(16)}  # The names of some are lost too.
        for name in buckets:
            rig.ring.bucket(name).put_many(KEYS)
        rig.ring.backup(tmp_path)
        rig.ring.restore(tmp_path, overwrite=True)  # One from before the loss does not count.
        lose_partitions(rig)
        assert contents(rig.ring) != ({}, buckets)
        with pytest.raises(ringmr.Conflict, match="may have the only copy"):
            rig.ring.backup(tmp_path)
        assert warns_of_lost_keys(rig.ring)
        rig.ring.restore(tmp_path, overwrite=True)
        assert contents(rig.ring) == ({}, buckets) and not warns_of_lost_keys(rig.ring)
        rig.ring.accept_losses()  # The restore must still count.
        for _ in range(2):
            assert "bytes_copied" not in rig.ring.backup(tmp_path).counters


@pytest.mark.slow
def test_nor_does_a_backup_that_was_running_at_the_loss(tmp_path):
    with Rig(4) as rig:
        keys = {f"key{number}": "x" * 100 for number in range(30_000)}
        rig.ring.bucket("keys").put_many(keys)
        rig.ring.backup(tmp_path)
        job = rig.connect(rig.nodes[-1]).backup(tmp_path, wait=False)
        lose_partitions(rig)
        with suppress(ringmr.JobFailed, ringmr.NotFound):  # The job itself may be among what is lost.
            job.wait()
        rig.ring.restore(tmp_path, overwrite=True)
        assert dict(rig.ring.bucket("keys").items()) == keys


@pytest.mark.parametrize("url", ["s3:/bucket/ring", Path("s3://bucket/ring")])
def test_an_s3_url_with_one_slash_does_not_become_a_local_folder(rings, tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    for write in rings[0].backup, rings[0].range(3).write:
        with pytest.raises(ringmr.BadInput, match="lacks a slash"):
            write(url)
    assert not files_in(tmp_path)


def test_a_late_deletion_spares_later_backups_and_other_files():
    old, kept, later = (
        layout.data_path(number, letter * 64) for number, letter in zip((6, 6, 8), "aba", strict=True)
    )
    gone = [old, f"{kept}.0f.new", layout.head_path(6)]
    others = [
        kept,
        later,
        f"{later}.0f.new",
        layout.head_path(8),
        "data/00000001/my/file",
        "backup-notes.json",
    ]
    assert layout.superseded(gone + others, 7, {kept}) == gone


def test_a_cancelled_backup_leaves_one_that_is_whole(rings, tmp_path):
    source, target = rings
    source.put_records("pairs", noise(1))
    source.backup(tmp_path)
    source.put_records("pairs", later := noise(2, 100), overwrite=True)
    job = source.backup(tmp_path, wait=False)
    job.cancel()
    status = eventually(lambda: (found := job.status(1)).stored and found)
    target.restore(tmp_path)
    assert list(target.records("pairs")) == (later if status.state == "done" else noise(1))


def test_a_client_that_goes_before_the_job_is_stored_leaves_the_folder_free(rigs, rings, tmp_path):
    source, target = rings
    source.put_records("pairs", noise(1))
    # The node claims the folder and then reads this as the last backup's head, which holds it up.
    os.mkfifo(head := tmp_path / "backup-00000001.json")
    headers = {"Authorization": f"Bearer {rigs[0].token}", "Content-Type": "application/json"}
    client = Http(rigs[0].nodes[0].url, rigs[0].token).connect()
    client.request("POST", "/backup", json.dumps({"path": str(tmp_path)}), headers)
    with head.open("wb"):
        with pytest.raises(ringmr.Conflict, match="is still writing"):
            source.backup(tmp_path)
        client.close()
        head.unlink()

        def backs_up():
            with suppress(ringmr.Conflict):
                return source.backup(tmp_path)

        eventually(backs_up, 20)  # A claim that nobody releases lapses only after a minute.
    target.restore(tmp_path)
    assert list(target.records("pairs")) == noise(1)


@pytest.mark.slow
def test_a_folder_that_one_node_does_not_see_is_refused(tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("mount namespaces cannot be made here")
    (share := tmp_path / "share").mkdir()
    with ringmr.local(1, workers=1) as ring:
        ring.backup(share)
        node = [sys.executable, "-m", "ringmr_node", "--port=0", "--workers=1", "--temporary"]
        node += [f"--data={tmp_path}/node", f"--join={ring.urls[0]}"]
        hiding = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', share]
        with subprocess.Popen(
            hiding + node, stdin=subprocess.PIPE, env=os.environ | {"RINGMR_TOKEN": ring.token}
        ):
            eventually(lambda: len(ring.status().nodes) == 2)
            for refused in ring.backup, ring.restore:
                with pytest.raises(ringmr.BadInput, match="does not see"):
                    refused(share)
