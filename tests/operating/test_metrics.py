"""Each figure is compared with a count that the test makes itself."""

import re
import shutil
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import ringmr
from faults.rig import Rig
from faults.work import Work
from support.interfaces import Http, eventually


@pytest.fixture(scope="module")
def rig():
    with Rig(3, "--memory", "700MB") as rig:
        yield rig


def scrape(rig, node):
    reply = Http(node.url, rig.token)("GET", "/metrics")
    assert reply.status == 200 and reply.headers.get_content_type() == "text/plain"
    return [each for family in text_string_to_metric_families(reply.body.decode()) for each in family.samples]


def figure(rig, name, nodes=None, **labels):
    """Summed over the nodes."""
    return sum(
        sample.value
        for node in nodes or rig.live
        for sample in scrape(rig, node)
        if sample.name == f"ringmr_{name}" and labels.items() <= sample.labels.items()
    )


def test_every_metric_has_the_prefix_and_is_in_the_manual(rig):
    text = Http(rig.nodes[0].url, rig.token)("GET", "/metrics").body.decode()
    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    served = set(re.findall(r"^# TYPE (\S+)", text, re.MULTILINE))
    assert served == set(re.findall(r"`(ringmr_\w+)", manual))
    assert Http(rig.nodes[0].url, None)("GET", "/metrics").status == 401


def test_requests_are_counted_by_pattern_whatever_clients_write(rig):
    node = rig.nodes[1]
    http = Http(node.url, rig.token)
    for number in range(7):
        assert http("GET", f"/datasets/absent-{number}").status == 404
        assert http("GET", f"/nowhere/{number}").status == 404
    assert Http(node.url, "wrong")("GET", "/datasets/absent").status == 401
    route = {"method": "GET", "route": "/datasets/{name}"}
    assert figure(rig, "http_requests_total", [node], **route, status="404") == 7
    assert figure(rig, "http_requests_total", [node], **route, status="401") == 1
    assert figure(rig, "http_request_seconds_count", [node], **route) == 8
    assert figure(rig, "http_requests_total", [node], route="unknown") == 7
    assert not re.search("absent|nowhere", repr(scrape(rig, node)))


def test_a_request_that_waits_is_timed(rig):
    work, node = Work(rig, 1), rig.nodes[2]
    with work.holding("map", 0):
        job = work.submit()
        Http(node.url, rig.token)("GET", f"/jobs/{job.id}?wait=0.3")
    job.wait()
    route = {"route": "/jobs/{id}"}
    assert figure(rig, "http_request_seconds_sum", [node], **route) >= 0.29
    assert figure(rig, "http_request_seconds_bucket", [node], **route, le="0.25") == 0
    assert figure(rig, "http_request_seconds_bucket", [node], **route, le="60.0") == 1


def test_jobs_tasks_and_shuffle_add_up_over_the_nodes(rig):
    def counts():
        ended = {
            state: figure(rig, "jobs_ended_total", state=state) for state in ("done", "failed", "cancelled")
        }
        return ended | {"submitted": figure(rig, "jobs_submitted_total")}

    work, before = Work(rig, 600, files=3), counts()
    tasks, shuffled = figure(rig, "tasks_total", outcome="done"), figure(rig, "shuffle_bytes_total")
    stages = work.submit().wait().stages
    assert figure(rig, "tasks_total", outcome="done") - tasks == sum(stage.done for stage in stages)
    # Each piece goes to two of the three nodes, and its maker may be one of them.
    sent = figure(rig, "shuffle_bytes_total") - shuffled
    assert stages[0].output_bytes <= sent <= 2 * stages[0].output_bytes
    assert sent == sum(sum(load.shuffled.values()) for load in rig.loads().values()) - shuffled

    with pytest.raises(ringmr.JobFailed):
        rig.ring.range(1).map(lambda n: 1 // n).collect()
    with work.holding("map", 0):
        held = work.submit()
        waiting = rig.ring.submit(held, lambda *pair: [pair])
        assert [figure(rig, "jobs", rig.nodes[:1], state=state) for state in ("running", "waiting")] == [1, 1]
        eventually(lambda: figure(rig, "tasks_running") == 1)
        waiting.cancel()
        held.cancel()
    added = {"done": 1, "failed": 1, "cancelled": 2, "submitted": 4}
    eventually(lambda: counts() == {name: before[name] + count for name, count in added.items()})
    eventually(lambda: figure(rig, "jobs") == figure(rig, "tasks_running") == 0)
    assert figure(rig, "tasks_total", outcome="failed") == 1


def own_memory(node):
    """Workers share pages with their template, and those of files with the node."""
    own, *others = (each.memory_full_info() for each in node.family())
    return own.rss + sum(min(each.pss, each.rss - each.shared) for each in others)


@pytest.mark.slow
def test_disk_memory_and_cpu_are_what_the_system_says(rig):
    Work(rig, 500).put()
    node = rig.nodes[0]

    def is_exact():
        sizes = [path.stat().st_size for path in node.blocks.values()]
        return [figure(rig, name, [node]) for name in ("blocks", "block_bytes")] == [len(sizes), sum(sizes)]

    eventually(is_exact)
    assert node.blocks
    assert figure(rig, "disk_free_bytes", [node]) == pytest.approx(shutil.disk_usage(node.data).free, rel=0.1)
    assert figure(rig, "memory_limit_bytes", [node]) == 700e6
    eventually(lambda: figure(rig, "memory_bytes", [node]) == pytest.approx(own_memory(node), rel=0.05))

    def cpu_seconds():
        return sum(sum(each.cpu_times()[:4]) for each in node.family())

    eventually(lambda: figure(rig, "cpu_seconds_total", [node]) == pytest.approx(cpu_seconds(), rel=0.1))


def test_a_death_shows_in_members_and_reruns_and_the_log(rig):
    work = Work(rig, 1)
    with work.holding("map", 0):
        job = work.submit()
        victim = work.node_of(work.await_visit(0))
        survivors = [node for node in rig.live if node is not victim]
        before = figure(rig, "task_reruns_total", survivors)
        for node in survivors:
            seen = rig.connect(node).job(job.id)
            eventually(lambda seen=seen: seen.status().stages[0].running)
        victim.kill()
        eventually(lambda: len(work.visits()) == 2)
    work.check(job.result())
    assert figure(rig, "task_reruns_total") - before == 1
    assert [figure(rig, "members", survivors[:1], state=state) for state in ("alive", "dead")] == [2, 1]
    logs = "".join(node.log for node in survivors)
    assert len(re.findall(rf"job {job.id}: task .* runs again", logs)) == 1
    assert f"{victim.url} is dead" in logs
