"""Run with the first release on the path: fills a ring, prints what it stored, and kills the nodes."""

import json
import sys
import time
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import ringmr
from ringmr.launch.processes import NodeProcess, await_ring


@dataclass
class Point:
    x: int

    def shifted(self):
        return self.x + int(ringmr.params.get("by", 1))


def fill(ring):
    Path("day=1").mkdir()
    Path("day=1/lines.txt").write_text("".join(f"line {n}\n" for n in range(100_000)))
    Path("table.csv").write_text("n,price,day\n1,2.5,2024-01-05\n2,3.5,2024-01-06\n")
    Path("events.jsonl").write_text('{"n": 1, "tags": ["a"]}\n{"n": 2, "tags": []}\n')
    pq.write_table(pa.table({"n": range(1000)}), "numbers.parquet")
    ring.put("lines", "day=1")
    for name in ("table.csv", "events.jsonl", "numbers.parquet"):
        ring.put(Path(name).stem, name)
    Path("many").mkdir()
    for n in range(120):  # A manifest with much inline data, as many small appends left it.
        Path(f"many/{n}.txt").write_text(f"{n:<999}\n")
        ring.put("many", f"many/{n}.txt", append=True)
    Path("day=31").mkdir()
    Path("day=31/a.csv").write_text("n,m\n1,0\n")
    ring.put("partition", "day=31")
    ring.put("whole", "table.csv", format="file")
    ring.put_records("pairs", [((1, "a"), {Decimal("1.5")}), (date(2024, 1, 5), b"\xff")])
    ring.sql("CREATE TABLE made AS SELECT 170141183460469231731687303715884105::HUGEINT AS big, [1, 2] AS l")

    people = ring.bucket("people")
    people.put_many((f"k{n}", {"n": n}) for n in range(300))
    people.delete("k0")
    views = {
        "sum": {"map": "doc => emit(doc.n % 2, doc.n)", "reduce": "_sum"},
        "distinct": {"map": "doc => emit(doc.n % 7, null)", "reduce": "_approx_count_distinct"},
    }
    people.views.define("d", views)
    (row,) = people.views.query("d", "sum")
    people.views.query("d", "distinct")

    counted = ring.submit("lines", lambda path, line: [(len(line), 1)], "sum")
    # Instances of ringmr's own classes, whose pickles name their modules.
    ours = [row, people.fetch("k1"), counted.wait(), ring.datasets()[0], ringmr.NotFound("gone")]
    ring.put_records("ours", enumerate(ours))
    objects = ring.submit("range:3", lambda _, n: [(n, (Point(n), row))])
    failed = ring.submit("range:3", lambda _, n: [(n, 1 / n)])
    pairs = ring.range(3).map(lambda n: (n, n))
    failed_pipeline = pairs.join(pairs).reduce_by_key("max").map(lambda pair: 1 / pair[0]).submit()
    objects.wait()
    while "running" in (failed.state, failed_pipeline.state):
        time.sleep(0.05)
    running = ring.submit("range:3", lambda *_: time.sleep(600), out="never")
    waiting = ring.submit(running, reducer="count")
    jobs = {"counted": counted, "objects": objects, "failed": failed, "running": running, "waiting": waiting}
    jobs["failed_pipeline"] = failed_pipeline
    return {name: job.id for name, job in jobs.items()}


def main(token):
    nodes = []
    try:
        for name in "012":
            join = ["--join", nodes[0].url] if nodes else []
            nodes.append(NodeProcess(Path(name).absolute(), token, ["--workers", "1", *join]))
        urls = [node.url for node in nodes]
        await_ring(nodes, urls, token, 60)
        with ringmr.connect(urls, token) as ring:
            jobs = fill(ring)
        print(json.dumps({"package": ringmr.__file__, "ports": [node.port for node in nodes], "jobs": jobs}))
    finally:
        for node in nodes:
            node.kill()


if __name__ == "__main__":
    main(sys.argv[1])
