"""Single reads and writes, beside etcd, which gives the same guarantee."""

import shutil
from base64 import b64encode
from collections.abc import Callable
from functools import partial

from benchmarks.bucket_peers import drive, etcd, http_request
from benchmarks.measure import timed
from benchmarks.report import Figure, Report
from benchmarks.rings import local_ring
from benchmarks.suite import Settings, suite
from faults.rig import Rig

CONNECTIONS = 32
REQUESTS = 20_000
VALUE = b'{"name": "%s"}' % (b"x" * 88)


@suite()
def run(settings: Settings) -> Report:
    """Writes of distinct keys and then reads of them, from 32 connections to three servers."""
    requests = max(CONNECTIONS, round(REQUESTS * settings.scale))
    report = Report(
        f"{requests:,} values of {len(VALUE)} bytes, {CONNECTIONS} connections", charted=["ringmr", "etcd"]
    )
    report.notes.append("Target: as fast as etcd, which is reached through its HTTP gateway.")

    def measure(
        column: str, urls: list[str], put: Callable[[int], bytes], get: Callable[[int], bytes], value: bytes
    ) -> None:
        drive(urls, CONNECTIONS, requests // 10, put, b"")
        for row, make, expected in (("writes", put, b""), ("reads", get, value)):
            rate, latencies = drive(urls, CONNECTIONS, requests, make, expected)
            report.add(row, column, Figure(rate, "/s"))
            report.add(f"{row}, 99th percentile", column, str(Figure(latencies[requests * 99 // 100], "s")))

    with local_ring() as ring:
        token = f"Authorization: Bearer {ring.token}\r\n"
        measure(
            "ringmr",
            ring.urls,
            lambda number: http_request("PUT", f"/buckets/bench/keys/{_key(number)}", VALUE, token),
            lambda number: http_request("GET", f"/buckets/bench/keys/{_key(number)}", b"", token),
            VALUE,
        )
    _measure_pauses(report)
    if not shutil.which("etcd"):
        report.notes.append("etcd is not installed.")
        return report
    with etcd() as urls:
        value = b64encode(VALUE)
        measure(
            "etcd",
            urls,
            lambda number: http_request(
                "POST", "/v3/kv/put", b'{"key":"%s","value":"%s"}' % (_key64(number), value)
            ),
            lambda number: http_request("POST", "/v3/kv/range", b'{"key":"%s"}' % _key64(number)),
            value,
        )
    return report


def _measure_pauses(report: Report) -> None:
    """How long a write takes that begins just as one of its replicas fails."""
    with Rig(3) as rig:
        bucket, other = rig.ring.bucket("bench"), rig.nodes[-1]
        write = partial(bucket.put, "key", VALUE)
        write()
        with other.frozen():
            report.add("pause after a freeze", "ringmr", str(Figure(timed(write)[0], "s")))
        rig.settle()
        seconds, _ = timed(lambda: (other.kill(), write()))
        report.add("pause after a kill", "ringmr", str(Figure(seconds, "s")))


def _key(number: int) -> str:
    return f"{number * 0x9E3779B1 % (1 << 32):08x}"  # In no order.


def _key64(number: int) -> bytes:
    return b64encode(_key(number).encode())
