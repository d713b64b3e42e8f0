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


def default_host(join: str | None) -> str:
    return "127.0.0.1" if join is None or is_loopback(urlsplit(join).hostname) else address_toward(join)


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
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


def public_url(listener: socket.socket, advertise: str | None, join: str | None) -> str:
    """It is https unless both the listener and the name are this machine's alone."""
    host, port = listener.getsockname()[:2]
    on_network = not is_loopback(host)
    if not advertise and host in _EVERYWHERE:
        outward = [address for address in own_addresses() if not is_loopback(address)]
        toward = address_toward(join) if join else "localhost"
        host = toward if not is_loopback(toward) else outward[0] if outward else "127.0.0.1"
    url = node_url(advertise or (f"[{host}]:{port}" if ":" in host else f"{host}:{port}"))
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
        if is_loopback(urlsplit(peer).hostname) != is_loopback(urlsplit(url).hostname):
            raise BadInput(
                f"this node would be at {url} and its ring has {peer}, but other machines cannot reach a "
                "loopback address; give every node a network address, with --host"
            )
