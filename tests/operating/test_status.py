import json
import socket
import subprocess
import sys

import pytest
from msgspec.structs import replace

from faults.rig import Rig
from faults.work import until
from ringmr_node.cluster.layout import Layout
from ringmr_node.monitoring.problems import problems_of
from support.interfaces import Cli


def kinds(rig):
    return {problem.kind: problem.severity for problem in rig.ring.status().problems}


def cli_for(rig, folder):
    return Cli(folder, RINGMR_URL=rig.nodes[0].url, RINGMR_TOKEN=rig.token)


def test_a_sound_ring_has_no_problem_and_every_partition_has_one_arc(ring, cli):
    until(lambda: ring.status().settled)
    status = json.loads(cli("status", "--json"))
    assert {problem["kind"] for problem in status["problems"]} <= {"disk_low"}
    assert sorted(at for node in status["nodes"] for at in node["partitions"]) == list(range(384))
    assert [node["held"] for node in status["nodes"]] == [384] * 3


def test_it_says_what_to_do_when_the_ring_cannot_be_asked(ring, fresh_cli, tmp_path):
    assert "`ringmr up`" in fresh_cli.error("status")
    assert "`ringmr token`" in Cli(tmp_path, RINGMR_URL=ring.urls[0], RINGMR_TOKEN="wrong").error("status")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = Cli(tmp_path, RINGMR_URL=str(unused.getsockname()[1])).run("status")
    assert done.returncode == 1 and "nothing listens" in done.stderr and "RINGMR_URL" in done.stderr


@pytest.mark.slow
def test_it_follows_a_ring_down_to_no_majority(tmp_path):
    with Rig(3, "--zone", "rack-1") as rig:
        cli, ids = cli_for(rig, tmp_path), {node.url: node.id for node in rig.ring.status().nodes}
        assert kinds(rig)["one_zone"] == "warning"

        rig.nodes[2].kill()
        until(lambda: {"dead", "few_copies"} <= kinds(rig).keys())
        text = cli("status")
        assert f"`ringmr forget {ids[rig.nodes[2].url]}`" in text and "2 of 3 copies" in text
        assert cli.run("status", "--strict").returncode == 3

        rig.nodes[1].terminate()
        until(lambda: {"stopped", "no_majority"} <= kinds(rig).keys())
        done = cli.run("status")
        assert done.returncode == 3 and b"error: There is no majority: 1 of 3" in done.stdout


@pytest.mark.parametrize(
    ("change", "kind", "severity"),
    [
        ({"disk_free": 30 << 20}, "disk_full", "error"),
        ({"disk_free": 500 << 20}, "disk_low", "warning"),
        ({"disk_free": 50 << 30, "block_bytes": 1 << 40}, "disk_low", "warning"),
        ({"python": "2.7"}, "versions", "warning"),
        ({"version": "9.9"}, "versions", "warning"),
    ],
)
def test_the_node_with_a_bad_figure_is_named(ring, change, kind, severity):
    until(lambda: ring.status().settled)
    status = ring.status()
    nodes = [replace(node, load=replace(node.load, disk_free=1 << 40)) for node in status.nodes]
    nodes[0] = replace(nodes[0], load=replace(nodes[0].load, **change))
    (problem,) = problems_of(replace(status, nodes=nodes), Layout.founding(nodes[0].id, 1))
    assert (problem.kind, problem.severity, problem.nodes) == (kind, severity, [nodes[0].id])
    assert nodes[0].url in problem.message


@pytest.mark.slow
def test_a_freeze_a_repair_and_another_version_on_real_nodes(tmp_path, monkeypatch):
    with Rig(4) as rig:
        with rig.nodes[3].frozen():
            until(lambda: {"silent", "repair"} <= kinds(rig).keys())
        rig.settle()
        rig.nodes[3].kill()
        until(lambda: kinds(rig).get("dead") == "notice")

        (release := tmp_path / "ringmr-9.9.dist-info").mkdir()
        (release / "METADATA").write_text("Name: ringmr\nVersion: 9.9\n")
        monkeypatch.setenv("PYTHONPATH", ":".join([str(tmp_path), *filter(None, sys.path)]))
        rig.nodes[3].start()
        rig.settle()
        assert f"{rig.nodes[3].url} is not on ringmr" in cli_for(rig, tmp_path)("status")


@pytest.mark.slow
def test_a_cut_link_and_a_zone_with_the_majority():
    with Rig(3, proxied=True, zones=["a", "a", "b"]) as rig:
        assert kinds(rig)["large_zone"] == "warning"
        with rig.links.cut(rig.nodes[1:2], rig.nodes[2:]):
            until(lambda: "detour" in kinds(rig))
        until(lambda: "detour" not in kinds(rig))


@pytest.mark.slow
def test_a_disk_that_fills(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    try:
        with Rig(2) as rig:
            node = rig.add(data=disk / "node")
            rig.settle()
            assert f"{node.url}" in cli_for(rig, tmp_path)("status").partition("warning:")[2]
            (disk / "filler").write_bytes(bytes(40 << 20))
            done = cli_for(rig, tmp_path).run("status")
            assert done.returncode == 3 and f"{node.url} is out of disk space" in done.stdout.decode()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
