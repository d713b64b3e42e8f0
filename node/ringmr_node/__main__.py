"""`ringmr node`: checks its options, claims its port and directory, and serves."""

import os
import resource
import shutil
import socket
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from ringmr import machine, settings
from ringmr.allocator import keep_freed_memory
from ringmr.errors import BadInput, RingError
from ringmr.model.manifest import PARTITIONS
from ringmr_node.defaults import KEEP_SECONDS
from ringmr_node.frontends import WARM_UP
from ringmr_node.monitoring.logs import start_log
from ringmr_node.server.address import default_host, guiding_seed, listen, public_url, zone_of
from ringmr_node.server.directory import claimed, wipe
from ringmr_node.worker.pool import Pool, workers_within

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--port", type=click.IntRange(0, 65535), default=settings.DEFAULT_PORT)
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    help="The node's own directory.  [default: node-PORT in RINGMR_HOME]",
)
@click.option(
    "--join",
    metavar="HOST:PORT",
    multiple=True,
    help="Any member, or a name of several; it may repeat. A new node that names only itself founds a ring.",
)
@click.option(
    "--expect",
    type=click.IntRange(1),
    metavar="N",
    help="Wait for a ring, and found one only if --join leads to exactly N nodes that are all empty.",
)
@click.option(
    "--partitions",
    type=click.IntRange(16, 16384),
    metavar="N",
    help=f"For a ring that this node founds: the parts of each bucket.  [default: {PARTITIONS}]",
)
@click.option("--spot", is_flag=True, help="Take tasks, but store no data and have no vote. It needs --join.")
@click.option(
    "--workers", type=click.IntRange(1), help="[default: one for each core, as far as --memory allows]"
)
@click.option("--gpus", type=click.IntRange(0, 1024), default=0, help="How many GPUs its tasks may ask for.")
@click.option("--memory", metavar="SIZE", help="For the node and its workers.  [default: 75% of the machine]")
@click.option(
    "--host", help="The address to listen on.  [default: 127.0.0.1, or the one that leads to --join]"
)
@click.option("--advertise", metavar="HOST[:PORT]", help="The address at which others reach this node.")
@click.option(
    "--zone", metavar="LABEL", help="Copies go to different zones, such as racks.  [default: the machine]"
)
@click.option(
    "--keep-jobs",
    type=click.FloatRange(1),
    default=KEEP_SECONDS,
    metavar="SECONDS",
    help="How long ended jobs stay.",
)
@click.option(
    "--log", type=click.Path(dir_okay=False, path_type=Path), help="Log to this file, and rotate it."
)
@click.option("--cert", type=_FILE, help="Your own certificate, for curl and browsers.")
@click.option("--key", type=_FILE, help="Its private key, if that is a separate file.")
@click.option("--socket", "descriptor", type=int, hidden=True, help="A listening socket, in place of --port.")
@click.option("--temporary", is_flag=True, hidden=True, help="End, and delete the data, when stdin closes.")
def node(workers: int | None, descriptor: int | None, temporary: bool, **given: Any) -> None:
    """Run one node in the foreground. SIGTERM stops it cleanly, and it stays a member."""
    os.umask(0o077)
    start_log(settings.token(), given["log"])
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    data = (given["data"] or settings.home() / f"node-{given['port']}").expanduser().resolve()
    memory = settings.parse_size(given["memory"] or machine.default_memory(workers or 1))
    pool = Pool(
        data / "workers",
        workers or min(machine.default_workers(), workers_within(memory)),
        memory,
        WARM_UP,
        given["gpus"],
    )
    seeds, expect = tuple(map(settings.node_url, given["join"])), given["expect"]
    if expect and not seeds:
        raise BadInput("--expect counts the nodes that --join leads to, so it needs --join")
    join = guiding_seed(seeds, waits=bool(expect) and not given["advertise"])
    host = given["host"] or default_host(join, given["advertise"])
    listener = listen(host, given["port"]) if descriptor is None else socket.socket(fileno=descriptor)
    listener.set_inheritable(False)
    url = public_url(listener, given["advertise"], join)
    certificate = given["cert"] and (given["cert"], given["key"])
    if (certificate or given["key"]) and not (certificate and url.startswith("https:")):
        raise BadInput(
            "--cert is for a node with a network address or an https:// --advertise, and --key needs it"
        )
    zone = zone_of(given["zone"], url)
    with claimed(data):
        with closing(pool):
            pool.start()  # Workers load while the node does.
            keep_freed_memory(min(24 << 20, memory // 24))
            import uvloop

            from ringmr_node.server.process import Options, serve

            options = Options(
                data,
                url,
                zone,
                settings.token(),
                seeds,
                expect,
                given["keep_jobs"],
                temporary,
                certificate,
                given["spot"],
                given["partitions"],
            )
            left = uvloop.run(serve(options, listener, pool))
        if left:
            wipe(data)
        if temporary:
            shutil.rmtree(data, ignore_errors=True)
            with suppress(OSError):
                data.parent.rmdir()


if __name__ == "__main__":
    try:
        node(prog_name="ringmr node")
    except RingError as error:
        sys.exit(f"error: {error}")
