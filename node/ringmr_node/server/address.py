"""Where a node listens, and the URL by which others reach it."""

import os
import re
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit

import psutil

from ringmr.errors import BadInput
from ringmr.settings import is_loopback, node_url

_EVERYWHERE = ("0.0.0.0", "::")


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
    """By default the host, so that several nodes on one machine count as one place."""
    if given is None:
        host = urlsplit(url).hostname or ""
        return "localhost" if is_loopback(host) else host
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
