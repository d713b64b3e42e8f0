"""Buckets on real nodes that are killed, frozen and replaced."""

import random
import sqlite3
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

import ringmr
from faults.rig import Rig
from support.interfaces import eventually
from support.linearizability import UNKNOWN, Read, RefusedSwap, Swap, Write, check_linearizable


def rows_on(node):
    with closing(sqlite3.connect(node.data / "node.sqlite")) as database:
        return database.execute("SELECT count(*) FROM records").fetchone()[0]


class Clients:
    """They write, delete, read and compare-and-set a few keys. No value is written twice."""

    def __init__(self):
        self.histories = defaultdict(list)
        self.stop = threading.Event()
        self._values = count()

    def run(self, bucket, seed):
        chance = random.Random(seed)
        while not self.stop.wait(0.004):
            # The keys change every second, which keeps each history short enough to check.
            key = f"{int(time.monotonic())}/{chance.randrange(2)}"
            began, value = time.monotonic(), next(self._values)
            try:
                found = bucket.fetch(key)
            except ringmr.Unavailable:
                continue
            self.histories[key].append(Read(began, time.monotonic(), found and found.value))
            self.histories[key].append(self._write(bucket, key, found, value, chance.randrange(4)))

    def _write(self, bucket, key, found, value, kind):
        began, expected, value = time.monotonic(), found and found.value, value if kind else None
        try:
            if kind == 0:
                bucket.delete(key)
            elif kind == 1:
                bucket.put(key, value)
            else:
                bucket.put(key, value, if_match=found and found.etag, if_absent=not found)
            ended = time.monotonic()
        except ringmr.Changed:
            return RefusedSwap(began, time.monotonic(), expected)
        except ringmr.Unavailable:
            ended = UNKNOWN
        return Write(began, ended, value) if kind < 2 else Swap(began, ended, expected, value)

    def carry_on(self):
        """Wait until they have done some more."""
        done = next(self._values)
        eventually(lambda: next(self._values) > done + 700, 60)


@pytest.mark.slow
def test_histories_are_linearizable_while_nodes_are_killed_frozen_and_replaced():
    clients = Clients()
    with Rig(3) as rig, ThreadPoolExecutor(6) as pool:
        buckets = [rig.connect(node).bucket("b") for node in rig.nodes * 2]
        running = [pool.submit(clients.run, bucket, seed) for seed, bucket in enumerate(buckets)]
        first, second, third = rig.nodes
        try:
            clients.carry_on()
            first.kill()
            clients.carry_on()
            first.start()
            rig.settle()
            with second.frozen():
                clients.carry_on()
            rig.settle()
            third.wipe()
            rig.add()
            clients.carry_on()
        finally:
            clients.stop.set()
        for each in running:
            each.result()
        for key, history in clients.histories.items():
            history.append(Read(time.monotonic(), time.monotonic() + 1, rig.ring.bucket("b").get(key)))
            check_linearizable(history, key)
    kinds = {type(operation) for history in clients.histories.values() for operation in history}
    assert kinds == {Read, Write, Swap, RefusedSwap}


@pytest.mark.slow
def test_a_returning_node_copies_only_what_changed_and_then_serves_alone():
    values = {f"k{n}": "v" * 100 for n in range(10_000)}
    with Rig(3) as rig:
        first, second, away = rig.nodes
        (bucket := rig.ring.bucket("b")).put_many(values)
        away.kill()
        bucket.put_many(changes := {f"k{n}": "changed" for n in range(9950, 10_050)})
        bucket.delete_many(deleted := [f"k{n}" for n in range(50)])
        away.start()
        rig.settle()
        assert 0 < rig.loads()[away].repaired_bytes < len(values) * 100 / 10

        lost = [each.id for each in rig.ring.status().nodes if each.url != away.url]
        first.wipe()
        second.wipe()
        survivor = rig.connect(away, patience=0)
        with pytest.raises(ringmr.Unavailable):
            survivor.bucket("b").get("absent")
        for node in lost:
            survivor.forget(node)
        expected = {key: value for key, value in (values | changes).items() if key not in deleted}
        assert dict(survivor.bucket("b").items()) == expected


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_fault_while_a_job_reduces_into_a_bucket_adds_nothing_twice(fault):
    keys = [f"k{n}" for n in range(30_000)]

    def add(key, values):
        time.sleep(0.0001 * (len(values) - 1))
        return sum(values)

    with Rig(3) as rig:
        (bucket := rig.ring.bucket("b")).put_many(dict.fromkeys(keys, 1))
        job = rig.ring.submit(bucket, lambda key, value: [(key, 10)], add, out="bucket:b", out_mode="reduce")
        eventually(lambda: 11 in bucket.get_many(keys[::10]).values())
        if fault == "kill":
            rig.nodes[1].kill()
            job.wait()
        else:
            with rig.nodes[1].frozen():
                job.wait()
            rig.settle()
        assert job.status().stages[-1].reruns > 0
        assert dict(bucket.items()) == dict.fromkeys(keys, 11)


@pytest.mark.slow
def test_a_job_maps_each_key_once_while_its_partitions_move_and_a_dropped_bucket_leaves_the_disks():
    def slowly(key, value):
        time.sleep(0.001)
        yield key, value

    values = {f"k{n}": n for n in range(12_000)}
    with Rig(4) as rig:
        (bucket := rig.ring.bucket("b")).put_many(values)
        jobs = [rig.ring.submit(given, slowly) for given in (bucket, bucket.select(keys=list(values)[:2000]))]
        rig.add()
        rig.add()
        rig.nodes[1].kill()
        bucket.drop()
        assert sorted(jobs[0].result()) == sorted(values.items())
        assert sorted(jobs[1].result()) == sorted(list(values.items())[:2000])
        eventually(lambda: all(rows_on(node) < 10 for node in rig.live))
