"""Whether a job from S3 to S3 grows with the nodes' links, and passes the client by."""

import os
import secrets
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks import s3_hosts
from benchmarks.inputs import RECORDS
from benchmarks.namespaces import HUB, Network, address_of
from benchmarks.report import Figure, Report
from benchmarks.suite import Settings, suite

NODES = 1, 2, 4
CLIENT = 9
INPUT_SCALE = 0.24  # Of RECORDS: 48 MB.


def _ask(process: "subprocess.Popen[str]", line: str | None) -> str:
    assert process.stdin and process.stdout
    if line:
        print(line, file=process.stdin, flush=True)
    if not (answer := process.stdout.readline().strip()):
        raise click.ClickException("a host's program has failed")
    return answer


@suite()
@click.option(
    "--link", type=click.FloatRange(0, min_open=True), default=2.0, help="Each link's MB/s, each way."
)
def run(settings: Settings, link: float) -> Report:
    """A job from S3 to S3 on 1, 2 and 4 nodes, each behind a slow link. Needs root, iproute2 and moto."""
    file = settings.file(RECORDS, INPUT_SCALE)
    size = file.stat().st_size
    report = Report(f"Rewriting {Figure(size, 'bytes')} of lines from S3 to S3, over links of {link:g} MB/s")
    report.notes.append(f"A proxy before S3 adds {s3_hosts.DELAY_SECONDS * 1000:.0f} ms to each round trip.")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        network = Network(stack, [*range(1, max(NODES) + 1), CLIENT], link * 1e6)
        own = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        own |= {"HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true", "RINGMR_TOKEN": secrets.token_hex(16)}
        aws = {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        aws |= {"AWS_ENDPOINT_URL": f"http://{address_of(HUB)}:{s3_hosts.PORT}", "RINGMR_URL": address_of(1)}

        def start(host: int, *arguments: str | Path) -> "subprocess.Popen[str]":
            command = sys.executable, "-m", s3_hosts.__name__, *arguments
            return network.start(host, *command, env=own | aws, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

        store = start(HUB, "store", address_of(HUB), file)
        _ask(store, None)
        client, started, first = start(CLIENT, "client"), 0, None
        for nodes in NODES:
            for host in range(started + 1, (started := nodes) + 1):
                command = [Path(sysconfig.get_path("scripts"), "ringmr"), "node", "--join", address_of(1)]
                command += ["--workers", "2", "--data", home / f"node{host}"]
                network.start(host, *command, env=own, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _ask(client, f"{nodes} warm-up warmed{nodes}")
            before, targets = (
                network.bytes_through(CLIENT),
                [f"out{nodes}-{n}" for n in range(settings.repeats)],
            )
            seconds = statistics.median(float(_ask(client, f"{nodes} in {target}")) for target in targets)
            through_client = (network.bytes_through(CLIENT) - before) / len(targets)
            first, row = first or seconds, f"{nodes} node{'s' if nodes > 1 else ''}"
            report.add(row, "time", Figure(seconds, "s"))
            report.add(row, "throughput", f"{size / seconds / 1e6:.2f} MB/s")
            report.add(row, "of the links", Figure(size / seconds / (nodes * link * 1e6), "share"))
            report.add(row, "speed-up", Figure(first / seconds, "times"))
            report.add(row, "through the client", f"{through_client / 1e3:.0f} kB")
            report.expect(f"the output of {row} is right", _ask(store, targets[-1]), "True")
    return report
