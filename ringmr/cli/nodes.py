"""Commands for nodes and the ring."""

import os
import sys

import click

import ringmr
from ringmr.cli.display import counted, say

_hosts_option = click.option(
    "--hosts", metavar="A,B,C", help="Other machines, each HOST or USER@HOST, by ssh."
)
_ssh_option = click.option(
    "--ssh",
    metavar="COMMAND",
    envvar="RINGMR_SSH",
    help="With --hosts, such as 'ssh -i KEY'. Default: as before.",
)
_program_option = click.option(
    "--ringmr",
    "program",
    metavar="PATH",
    help="The command on the hosts. Default: as here, or on their PATH.",
)


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def node(options: tuple[str, ...]) -> None:
    """Run one node in the foreground."""
    os.execv(sys.executable, [sys.executable, "-P", "-m", "ringmr_node", *options])


@click.command()
@click.option(
    "-n", "--nodes", "count", type=click.IntRange(1, 200), help="How many. Default: 3, or as before."
)
@click.option(
    "--port", type=click.IntRange(1, 65000), help="The first port. Default: the free ones from 8701."
)
@click.option("--workers", type=click.IntRange(1), help="For each node. Default: they share the cores.")
@click.option("--memory", metavar="SIZE", help="For each node and its workers, such as 1GB.")
@click.option(
    "--gpus", type=click.IntRange(0, 1024), default=0, help="The machine's GPUs. The first node gets them."
)
@_hosts_option
@_ssh_option
@_program_option
@click.option("--data", metavar="DIR", help="With --hosts: where each keeps its data. Default: as before.")
def up(
    count: int | None,
    port: int | None,
    workers: int | None,
    memory: str | None,
    gpus: int,
    hosts: str | None,
    ssh: str | None,
    program: str | None,
    data: str | None,
) -> None:
    """Start nodes in the background, here or one on each of --hosts, or grow their ring."""
    from ringmr import settings
    from ringmr.launch import background
    from ringmr.trust import signin

    if hosts is None:
        if program or data:
            raise click.UsageError("--ringmr and --data are for --hosts")
        urls = background.up(count, port, workers, memory, gpus)
    elif count:
        raise click.UsageError("each of --hosts runs one node, so leave out --nodes")
    else:
        from ringmr.launch import hosts as over_ssh

        given = {"workers": workers, "memory": memory and settings.parse_size(memory), "gpus": gpus}
        options = [f"--{name}={value}" for name, value in given.items() if value]
        listed = over_ssh.hosts_in(hosts)
        urls = over_ssh.up(over_ssh.fleet_with(listed, port, ssh, program), listed, options, data)
    say(f"{len(urls)} node{'s are' if len(urls) > 1 else ' is'} up:")
    click.echo("\n".join(urls))
    say(f"dashboard: {signin.link(urls[0], settings.token())}")


@click.command()
@click.option("--purge", is_flag=True, help="Delete their data too.")
@_hosts_option
@_ssh_option
@_program_option
def down(purge: bool, hosts: str | None, ssh: str | None, program: str | None) -> None:
    """Stop the nodes that the last `up` started, or those of --hosts."""
    from ringmr import registry
    from ringmr.launch import background

    if hosts is None and not registry.hosts_marker().exists():
        count = background.down(purge)
    else:
        from ringmr.launch import hosts as over_ssh

        listed = [] if hosts is None else over_ssh.hosts_in(hosts)
        fleet = over_ssh.fleet_with(listed, None, ssh, program)
        count, failures = over_ssh.down(fleet, listed or list(fleet.addresses), purge)
        if failures:
            lines = "".join(f"\n{failure}" for failure in failures)
            raise ringmr.Unavailable(
                f"stopped {counted(count, 'node')}; name the rest in --hosts later{lines}"
            )
    say(f"stopped {counted(count, 'node')}; the data is {'deleted' if purge else 'kept'}")


@click.command(hidden=True)
def remote() -> None:
    """What `up` and `down` run on each of --hosts."""
    from ringmr.launch.remote import serve

    serve()


@click.command()
@click.argument("nodes", metavar="NODE...", nargs=-1, required=True)
def leave(nodes: tuple[str, ...]) -> None:
    """Have nodes hand their data over and exit. Each NODE is an id, an address or a port."""
    with ringmr.connect() as ring:
        ring.leave(*nodes)
    say(f"nodes {', '.join(nodes)} have left" if nodes[1:] else f"node {nodes[0]} has left")


@click.command()
@click.argument("hosts", metavar="[HOST]...", nargs=-1)
def certificate(hosts: tuple[str, ...]) -> None:
    """Print the certificate by which curl and browsers can trust the ring's nodes.

    It vouches only for the HOSTs, by default those in RINGMR_URL, so that nobody can pose as another site.
    """
    from ringmr import settings
    from ringmr.registry import configured_urls
    from ringmr.trust import tls

    names = tls.hosts_in(hosts or [url for url in configured_urls() if url.startswith("https:")])
    click.echo(tls.authority(settings.token(), names), nl=False)
    say(f"this certificate is good only for {', '.join([*names, settings.TLS_NAME])}")


@click.command()
@click.option("--metrics", is_flag=True, help="Print a token that can only read /metrics, for Prometheus.")
def token(metrics: bool) -> None:
    """Print the ring's secret."""
    from ringmr import settings
    from ringmr.trust.signin import metrics_token

    click.echo(metrics_token(settings.token()) if metrics else settings.token())
