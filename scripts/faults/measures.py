"""What faults cost a job on eight nodes of one worker each. Every run checks its answer."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random

import click

from faults.nodes import Node
from faults.rig import Rig
from faults.work import Work, until
from ringmr.client.sync.job import Job
from ringmr.model.health import RingStatus
from ringmr.model.manifest import COPIES

NODES = 8
RECORD_SECONDS = 0.1
_CHURN_SECONDS_MIN = 120  # Churn gives up after so long, or after twice the ideal time if that is longer.

commands = click.Group()


def _seconds(default: float) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--seconds", type=click.FloatRange(2), default=default, help="The job's work divided by the workers."
    )


def _work(rig: Rig, seconds: float, slow_node: Node | None = None) -> Work:
    work = Work(rig, round(seconds * NODES / RECORD_SECONDS), RECORD_SECONDS, keys=200, slow_node=slow_node)
    work.put()
    return work


@contextmanager
def _timed(label: str, work: Work, speculate: bool = False) -> Iterator[Job]:
    """From submission to the stored outcome. The body does the faults."""
    job = work.submit(speculate=speculate)
    yield job
    status = job.wait()
    assert status.ended
    work.check(job.result())
    took, ideal = status.ended - status.submitted, work.records * work.map_seconds / NODES
    click.echo(
        f"{label}: exact, in {took:.2f} s, {took / ideal:.2f} times the ideal {ideal:g} s; "
        f"{len(work.visits()) - work.records} of {work.records} records were mapped again"
    )


def _ballast(megabytes: int) -> Iterator[tuple[int, bytes]]:
    """Records that do not compress, and fill so much of the ring's disks with their copies."""
    random = Random(0)
    return ((number, random.randbytes(100_000)) for number in range(10 * megabytes // COPIES))


def _check_ballast(rig: Rig, megabytes: int) -> None:
    if any(found != put for found, put in zip(rig.ring.records("ballast"), _ballast(megabytes), strict=True)):
        raise AssertionError("the stored data has changed")


@commands.command()
@_seconds(30)
def calm(seconds: float) -> None:
    """No fault: the time to compare the others with."""
    with Rig(NODES) as rig, _timed("no fault", _work(rig, seconds)):
        pass


@commands.command()
@_seconds(30)
@click.option(
    "--at", type=click.FloatRange(0, 1), default=0.5, help="The share of the records begun by then."
)
def death(seconds: float, at: float) -> None:
    """The node that accepted the job is killed and wiped, and not replaced."""
    with Rig(NODES) as rig, _timed("one death", work := _work(rig, seconds)):
        time.sleep(max(0, seconds * at - 1))
        work.await_visits(int(work.records * at))
        rig.nodes[0].wipe()


@commands.command()
@_seconds(30)
@click.option("--every", type=click.FloatRange(0.1), default=3.0, help="Seconds between two deaths.")
@click.option("--megabytes", type=click.IntRange(0), default=0, help="Of other data, copies included.")
@click.option("--random", "at_random", is_flag=True, help="Any node dies, in place of the oldest.")
def churn(seconds: float, every: float, megabytes: int, at_random: bool) -> None:
    """Again and again, the oldest node is killed and wiped, and an empty one joins."""
    with Rig(NODES) as rig:
        rig.ring.put_records("ballast", _ballast(megabytes))
        random = Random()
        with _timed("churn", work := _work(rig, seconds)) as job:
            began = last = time.monotonic()
            while job.status(wait=max(0, last + every - time.monotonic())).state == "running":
                if last - began > max(_CHURN_SECONDS_MIN, 2 * seconds):
                    raise TimeoutError(f"the job is still running after {last - began:.0f} s")
                last = time.monotonic()  # A late death is not made up for, or several would come at once.
                (random.choice(rig.live) if at_random else rig.live[0]).wipe()
                rig.add(through=rig.live[NODES // 2])
        if [line for _, line in rig.ring.records(work.name)] != work.lines:
            raise AssertionError("the stored input has changed")
        _check_ballast(rig, megabytes)
        if deaths := len(rig.nodes) - NODES:
            gap = (last - began) / deaths
            click.echo(
                f"{deaths} nodes died, one every {gap:.2f} s ({1 / gap / NODES:.1%} of the ring a second), "
                "and the input is intact"
            )


def _report_repair(event: str, rig: Rig, before: RingStatus) -> None:
    """From now until the ring has settled."""
    earlier = {node.id: node.load.repaired_bytes for node in before.nodes if node.load}
    began, status, moved, moving = time.monotonic(), before, 0, 0.0
    while not (status.settled and status.epoch > before.epoch):
        time.sleep(0.05)
        status = rig.ring.status()
        total = sum(node.load.repaired_bytes - earlier.get(node.id, 0) for node in status.nodes if node.load)
        if total > moved:
            moved, moving = total, time.monotonic() - began
    click.echo(
        f"{event}: {moved / 1e6:.0f} MB moved in {moving:.2f} s, which is {moved / 1e6 / moving:.0f} MB/s; "
        f"the ring settled after {time.monotonic() - began:.2f} s"
    )


@commands.command()
@click.option("--megabytes", type=click.IntRange(300), default=1000, help="In the ring, copies included.")
def repair(megabytes: int) -> None:
    """One node is killed and wiped, and then an empty one joins. No job runs."""
    with Rig(NODES) as rig:
        rig.ring.put_records("ballast", _ballast(megabytes))
        rig.settle()

        before = rig.ring.status()
        rig.nodes[-1].kill()
        _report_repair("a death", rig, before)
        before, joiner = rig.ring.status(), rig.add()
        until(lambda: "serves ring" in joiner.log)
        _report_repair("a join", rig, before)
        _check_ballast(rig, megabytes)


@commands.command()
@_seconds(10)
def freeze(seconds: float) -> None:
    """One node is frozen as the last records begin, when others cannot hide it, until the job has ended."""
    with Rig(NODES) as rig, _timed("one freeze", work := _work(rig, seconds)) as job:
        with work.node_of(work.await_visits(work.records)[-1]).frozen():
            began = time.time()
            ended = job.wait().ended or 0
        click.echo(f"the job ended {ended - began:.2f} s after the freeze began")


@commands.command()
@_seconds(10)
@click.option("--speculate/--no-speculate", default=True)
def straggler(seconds: float, speculate: bool) -> None:
    """One node runs for a tenth of the time, and its records take ten times as long."""
    with Rig(NODES) as rig:
        work = _work(rig, seconds, slow_node=rig.nodes[-1])
        with _timed("one slow node", work, speculate) as job, rig.nodes[-1].slowed(10):
            job.wait()


@commands.command()
@_seconds(6)
@click.option("--megabytes", type=click.IntRange(1), default=500, help="Of other data in the ring.")
def join(seconds: float, megabytes: int) -> None:
    """A ninth node joins during a job."""
    with Rig(NODES) as rig:
        for number in range(megabytes):
            rig.ring.put_records(f"ballast-{number}", [(number, number.to_bytes(4) * 250_000)])
        with _timed("one join", work := _work(rig, seconds)):
            work.await_visits(work.records // 6)
            stored = sum(load.block_bytes for load in rig.loads().values())
            began, joiner = time.time(), rig.add()
            first = work.first_visit_by(joiner).time
            rig.settle()
            loads = rig.loads()
        moved = sum(load.repaired_bytes for load in loads.values())
        click.echo(
            f"the joiner mapped its first record {first - began:.2f} s after its process was started\n"
            f"{moved / stored:.1%} of {stored / 1e6:.0f} MB moved, where an even share is "
            f"{1 / (NODES + 1):.1%}; {loads[joiner].repaired_bytes / moved:.0%} of that went to the joiner"
        )
