"""Where a node listens, and the URL by which others reach it."""

import logging
import os
import re
import socket
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from ringmr.errors import BadInput
from ringmr.settings import is_loopback, node_url

log = logging.getLogger(__name__)

_EVERYWHERE = ("0.0.0.0", "::")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")  # The kernel's, so all containers of a machine share it.


def addresses_of(url: str) -> list[str]:
    """A URL for each machine that its name stands for. One that has both kinds of address counts once."""
    seed = urlsplit(url)
    try:
        found = socket.getaddrinfo(seed.hostname, seed.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return [url]  # Dialling it says why.
    hosts = {address[0] for family, *_, address in found if family == socket.AF_INET}
    hosts = hosts or {f"[{address[0]}]" for *_, address in found}
    return sorted(f"{seed.scheme}://{host}:{seed.port}" for host in hosts) if len(hosts) > 1 else [url]


def guiding_seed(seeds: Sequence[str], waits: bool) -> str | None:
    """The one from which the node learns its own address. With `waits`, it waits for a way to one."""
    has_said = False
    while True:
        ways = {}
        for url in (addresses_of(seed)[0] for seed in seeds):
            with suppress(BadInput):
                ways[url] = address_toward(url)
        # A name of its own that leads to loopback comes first, since the node must listen there too.
        if ways or not waits:
            return min(ways, key=lambda url: not is_loopback(ways[url]), default=seeds[0] if seeds else None)
        if not has_said:
            log.info("waiting to join: cannot find a way to %s", " or ".join(seeds))
        has_said = True
        time.sleep(0.5)


def address_toward(url: str) -> str:
    """This machine's address on the way to a node. No packet is sent."""
    peer = urlsplit(url)
    try:
        family, _, _, _, address = socket.getaddrinfo(peer.hostname, peer.port, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(address)
            return str(probe.getsockname()[0])
    except OSError as error:
        raise BadInput(f"cannot find a way to {peer.hostname}: {error.strerror}") from None


def _is_on_network(url: str | None) -> bool:
    return url is not None and not is_loopback(urlsplit(url).hostname)


def default_host(join: str | None, advertise: str | None = None) -> str:
    everywhere = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"
    if advertise and _is_on_network(node_url(advertise)):
        return everywhere  # That address may be a router's, so it does not tell which interface.
    if not (join and _is_on_network(join)):
        return "127.0.0.1"
    toward = address_toward(join)
    return everywhere if is_loopback(toward) else toward  # Debian gives a machine's own name 127.0.1.1.


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if is_loopback(str(address[0])) and not is_loopback(host):
            raise BadInput(
                f"{host} is {address[0]} on this machine, which others cannot reach; "
                f"use --advertise {host} in place of --host"
            )
        return socket.create_server(address, family=family, backlog=1024, dualstack_ipv6=host == "::")
    except OSError as error:
        reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise BadInput(f"cannot listen on {host}, port {port}: {str(reason).lower()}") from None


def own_addresses() -> list[str]:
    families = (socket.AF_INET, socket.AF_INET6)
    found = [
        each for interface in psutil.net_if_addrs().values() for each in interface if each.family in families
    ]
    return [each.address for each in sorted(found, key=lambda each: each.family) if "%" not in each.address]


def _outward_host(join: str | None) -> str:
    """For a node that listens on every address."""
    if join and _is_on_network(join):
        toward = address_toward(join)
        return str(urlsplit(join).hostname) if is_loopback(toward) else toward
    return next((address for address in own_addresses() if not is_loopback(address)), "127.0.0.1")


def public_url(listener: socket.socket, advertise: str | None, join: str | None) -> str:
    """It is https unless both the listener and the name are this machine's alone."""
    host, port = listener.getsockname()[:2]
    on_network = not is_loopback(host)
    if not advertise and host in _EVERYWHERE:
        host = _outward_host(join)
    url = node_url(advertise or (f"[{host}]" if ":" in host else host), port)
    if urlsplit(url).hostname in _EVERYWHERE:
        raise BadInput(f"--advertise needs an address at which others reach this node, not {advertise}")
    return url.replace("http://", "https://") if on_network else url


def zone_of(given: str | None, url: str) -> str:
    """By default the machine, so that its nodes count as one place whatever addresses they have."""
    if given is None:
        if not _is_on_network(url):
            return "localhost"
        with suppress(OSError):
            return f"machine-{sha256(_BOOT_ID.read_bytes()).hexdigest()[:12]}"
        return urlsplit(url).hostname or ""
    if not re.fullmatch(r"[\w.:/-]{1,64}", given):
        raise BadInput(f"{given!r:.80} is not a zone; use up to 64 letters, digits and . : / _ -")
    return given


def check_reach(url: str, peers: Iterable[str]) -> None:
    for peer in peers:
        if _is_on_network(peer) != _is_on_network(url):
            raise BadInput(
                f"this node would be at {url} and its ring has {peer}, but other machines cannot reach a "
                "loopback address; start every node with --host, or with --join and a network address"
            )
