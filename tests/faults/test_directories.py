"""Data directories that are copied, moved, damaged, forgotten or on the wrong disk."""

import json
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

import ringmr
from faults.nodes import Node
from faults.work import until
from ringmr import registry
from ringmr.launch import background
from ringmr_node.server.directory import claimed
from support.interfaces import Cli

_VALUES = {f"key{number}": "x" * 500 for number in range(600)}


def last_words(node):
    assert node.await_exit() != 0
    assert "Traceback" not in node.log
    return node.log.splitlines()[-1]


@pytest.mark.slow
def test_a_copy_is_refused_and_a_moved_directory_is_not(rig, name):
    original = rig.live[-1]
    original.terminate()
    twin = Node(shutil.copytree(original.data, rig.folder / "twin"), rig.token, ["--workers", "1"])
    moved = rig.add(data=original.data.rename(rig.folder / "moved"))
    rig.settle()
    rig.ring.bucket(name).put_many(_VALUES.items())
    twin.start()
    assert "is a copy" in last_words(twin)
    assert moved.running and dict(rig.connect(moved).bucket(name).items()) == _VALUES


def damage_records(data):
    """The root of the index of keys, which a node does not read in order to start."""
    with closing(sqlite3.connect(data / "node.sqlite")) as database:
        ((page,),) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'keys'")
        ((size,),) = database.execute("PRAGMA page_size")
    with open(data / "node.sqlite", "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


@pytest.mark.slow
def test_a_node_with_a_damaged_database_stops_with_advice_that_works(rig, name):
    rig.ring.bucket(name).put_many(_VALUES.items())
    assert sorted(rig.ring.bucket(name).keys()) == sorted(_VALUES)  # A listing brings them into the index.
    node = rig.live[-1]
    node.terminate()
    damage_records(node.data)
    node.start()

    def has_met_the_damage():
        rig.ring.bucket(name).put_many(_VALUES.items())
        return not node.running

    until(has_met_the_damage)
    assert "node.sqlite is damaged" in last_words(node) and "--join" in last_words(node)

    (node.data / "node.sqlite").write_bytes(b"not a database" * 1000)
    node.start()
    assert "node.sqlite is damaged" in last_words(node)

    for path in node.data.glob("node.sqlite*"):
        path.unlink()
    (node.data / "blocks" / ("0" * 16)).mkdir()
    node.start()
    assert "has blocks" in last_words(node)

    node.start("--join", rig.live[0].url)
    rig.settle()
    assert dict(rig.connect(node).bucket(name).items()) == _VALUES


@pytest.mark.slow
def test_damage_that_only_a_worker_meets_stops_the_node_and_not_the_job(rig, name):
    values = {f"key{number}": "y" * 900 for number in range(3000)}
    (bucket := rig.ring.bucket(name)).put_many(values.items())
    assert sorted(bucket.keys()) == sorted(values)  # A listing brings them to where workers read.
    node = rig.live[-1]
    node.terminate()
    data = bytearray((node.data / "node.sqlite").read_bytes())
    for page in range(0, len(data), 4096):
        if b"y" * 900 in data[page : page + 4096]:
            data[page : page + 8] = b"\xff" * 8
    (node.data / "node.sqlite").write_bytes(data)
    node.start()

    def has_met_the_damage():
        assert list(rig.ring.submit(bucket, lambda key, value: [(0, 1)], "sum").result()) == [(0, 3000)]
        return not node.running

    until(has_met_the_damage)
    assert "node.sqlite is damaged" in last_words(node)


@pytest.mark.parametrize(
    ("folder", "is_refused"),
    [("share/node", True), ("share/local/node", False), ("shared", False), ("link", True)],
)
def test_a_network_file_system_is_refused(tmp_path, monkeypatch, folder, is_refused):
    mounts = [("/", "ext4"), (tmp_path / "share", "autofs"), (tmp_path / "share", "nfs4")]
    mounts.append((tmp_path / "share/local", "xfs"))
    table = [SimpleNamespace(mountpoint=str(at), fstype=kind) for at, kind in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
    (tmp_path / "share").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "share")
    try:
        with claimed(tmp_path / folder):
            assert not is_refused
    except ringmr.BadInput as error:
        assert is_refused and "network file system (nfs4)" in str(error)
        assert not any((tmp_path / folder).iterdir())


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """With a home of its own, which this process shares."""
    monkeypatch.setenv("RINGMR_HOME", str(tmp_path / "home"))
    yield (cli := Cli(tmp_path, RINGMR_HOME=str(tmp_path / "home")))
    cli("down")


@pytest.mark.slow
def test_up_passes_over_a_forgotten_node(cli, tmp_path):
    """The first one, through which the others would join."""

    def nodes():
        return {node["id"]: node["state"] for node in json.loads(cli("status", "--json"))["nodes"]}

    cli("up", "--workers", 1)
    (tmp_path / "text").write_text("kept\n")
    cli("put", "text", "text")
    (victim,) = (node for node in registry.running() if node.data.endswith("/1"))
    victim.process().kill()
    until(lambda: "dead" in nodes().values())
    cli("forget", victim.url)
    left = nodes()
    cli("down")
    cli("up", "--workers", 1, "-n", 2)
    assert nodes() == left and len(left) == 2
    cli("up", "--workers", 1, "-n", 3)
    assert list(nodes().values()) == ["alive"] * 3 and cli("cat", "text") == "kept\n"


def test_down_finds_nodes_after_the_clock_is_set_and_never_purges_under_one(cli, tmp_path, monkeypatch):
    cli("up", "-n", 1, "--workers", 1)
    ((entry, text),) = ((path, path.read_text()) for path in (tmp_path / "home/running").iterdir())
    entry.unlink()
    with pytest.raises(ringmr.Conflict, match="still using"):
        background.down(purge=True)
    entry.write_text(text)
    assert (tmp_path / "home/nodes/1/node.sqlite").exists()

    create_time = psutil.Process.create_time
    monkeypatch.setattr(psutil.Process, "create_time", lambda process: create_time(process) + 3600)
    assert background.down(purge=True) == 1
    assert not (tmp_path / "home/nodes").exists()
