"""What scattered keys cost as a bucket grows."""

import json
import random
from hashlib import md5

import psutil

from benchmarks.measure import rss, timed
from benchmarks.report import Figure, Report
from benchmarks.rings import local_ring, node_pids
from benchmarks.suite import Settings, suite

KEYS = 2_000_000
PARTS = 4
VALUE = {"name": "x" * 89}
ITEM_BYTES = 32 + len(json.dumps(VALUE, separators=(",", ":")))


def _key(number: int) -> str:
    return md5(b"%d" % number, usedforsecurity=False).hexdigest()


@suite()
def run(settings: Settings) -> Report:
    """Two million keys in no order on three nodes, and then a quarter of them again."""
    part = max(1, round(KEYS * settings.scale / PARTS))
    count = part * PARTS
    report = Report(f"{count:,} scattered keys, of {ITEM_BYTES} bytes with their values")
    report.notes.append("Disk writes are for each copy, against the size of the keys and values.")
    with local_ring() as ring:
        bucket, nodes = ring.bucket("scattered"), [psutil.Process(pid) for pid in node_pids(ring)]

        def written() -> float:
            """By a node, in items' sizes."""
            return float(sum(node.io_counters().write_bytes for node in nodes)) / len(nodes) / ITEM_BYTES

        def rate(numbers: range | list[int]) -> Figure:
            seconds, _ = timed(lambda: bucket.put_many((_key(number), VALUE) for number in numbers))
            return Figure(len(numbers) / seconds, "/s")

        before = written()
        for at in range(PARTS):
            report.add_against(f"loading quarter {at + 1}", rate(range(at * part, (at + 1) * part)), "")
        loaded = written()
        report.add_against("disk writes", Figure((loaded - before) / count, "times"), "under 10x")
        report.add_against("overwriting", rate(random.Random(0).sample(range(count), part)), "")
        report.add_against("disk writes for that", Figure((written() - loaded) / part, "times"), "")
        report.add_against("memory of a node's own process", Figure(max(map(rss, nodes)), "bytes"), "")
        report.expect("keys", bucket.info().keys, count)
        report.expect("the first key's value", bucket.get(_key(0)), VALUE)
    return report
