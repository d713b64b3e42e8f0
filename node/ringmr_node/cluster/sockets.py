"""The real transport: links that begin as an HTTP upgrade on the peer's one port, with the token."""

import asyncio
import json
import logging
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from ringmr.errors import BadInput, RingError, Unavailable, error_for
from ringmr.trust.dialing import tls_options, unproven
from ringmr_node.cluster.link import Link
from ringmr_node.cluster.members import Member, NodeId
from ringmr_node.cluster.network import Gone, Lane
from ringmr_node.cluster.tasks import Supervisor

log = logging.getLogger(__name__)

PROTOCOL = "ringmr/2"  # The version of everything that nodes send each other.
LINK_PATH = "/peer"
TO_HEADER = "Ringmr-Node"
_DIAL_SECONDS = 3.0
_UNACKNOWLEDGED_MS = 10_000  # Then a link is dialled anew. A firewall may drop one while probes pass.


class Sockets:
    def __init__(self, token: str, supervisor: Supervisor) -> None:
        self.on_broken: Callable[[NodeId], None] = lambda node: None
        self._token = token
        self._supervisor = supervisor
        self._links: dict[tuple[NodeId, str, Lane], asyncio.Task[Link | RingError]] = {}
        self._of_other_protocol: set[NodeId] = set()  # Each is logged once.

    async def exchange(self, peer: Member, lane: Lane, payload: bytes) -> memoryview:
        dialling = self._link(peer, lane)
        link = dialling.result() if dialling.done() else await asyncio.shield(dialling)
        if isinstance(link, RingError):
            raise type(link)(*link.args)
        return await link.call(payload)

    def send(self, peer: Member, lane: Lane, payload: bytes) -> None:
        def write(dialling: asyncio.Task[Link | RingError]) -> None:
            if not dialling.cancelled() and isinstance(link := dialling.result(), Link):
                link.write(0, payload)

        dialling = self._link(peer, lane)
        if dialling.done():
            write(dialling)
        else:
            dialling.add_done_callback(write)

    def close(self) -> None:
        self.on_broken = lambda node: None
        for node in {node for node, _, _ in self._links}:
            self.disconnect(node)

    def disconnect(self, peer: NodeId) -> None:
        for (node, _, _), dialling in list(self._links.items()):
            if node == peer and dialling.done() and isinstance(link := dialling.result(), Link):
                link.close()

    def _link(self, peer: Member, lane: Lane) -> asyncio.Task[Link | RingError]:
        key = peer.id, peer.url, lane
        if key not in self._links:
            self._links[key] = self._supervisor.spawn(self._open(peer, key))
        return self._links[key]

    async def _open(self, peer: Member, key: tuple[NodeId, str, Lane]) -> Link | RingError:
        def closed() -> None:
            del self._links[key]
            self.on_broken(peer.id)

        try:
            async with asyncio.timeout(_DIAL_SECONDS):
                return await self._dial(peer, Link(Link.answer, closed))
        except ConnectionRefusedError:
            failure: RingError = Gone(f"nothing listens at {peer.url}")
        except ssl.SSLCertVerificationError:
            failure = Gone(f"a stranger has the address {peer.url}") if peer.id else unproven(peer.url)
        except TimeoutError:
            failure = Unavailable(f"{peer.url} did not answer")
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
            failure = Unavailable(f"cannot reach {peer.url}: {str(error) or 'it hung up'}")
        except RingError as error:
            if isinstance(error, BadInput) and peer.id and peer.id not in self._of_other_protocol:
                self._of_other_protocol.add(peer.id)
                log.error("node %s counts as dead, because %s", peer.id, error)
            # Whatever turns down a known peer's link is not that peer.
            failure = Gone(str(error)) if peer.id else error
        del self._links[key]
        return failure

    async def _dial(self, peer: Member, link: Link) -> Link:
        address = urlsplit(peer.url)
        reader, writer = await asyncio.open_connection(
            address.hostname, address.port, **tls_options(peer.url, self._token)
        )
        try:
            if connection := writer.get_extra_info("socket"):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS)
            writer.write(
                f"GET {LINK_PATH} HTTP/1.1\r\nHost: {address.netloc}\r\nConnection: upgrade\r\n"
                f"Upgrade: {PROTOCOL}\r\nAuthorization: Bearer {self._token}\r\n"
                f"{TO_HEADER}: {peer.id}\r\n\r\n".encode()
            )
            status = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")[2][:3]
            if status != b"101":
                raise _refusal(peer, status, await reader.read(4096))
            if writer.is_closing():
                raise EOFError
        except BaseException:
            writer.close()
            raise
        link.keep = writer  # Collecting it would close the connection.
        writer.transport.set_protocol(link)
        link.connection_made(writer.transport)
        return link


def _refusal(peer: Member, status: bytes, body: bytes) -> RingError:
    with suppress(ValueError, LookupError, TypeError):
        # A link's request is always well formed, so only its protocol can be at fault.
        advice = "; stop every node, and start them all on one release" if status == b"400" else ""
        return error_for(int(status), f"{peer.url} says: {json.loads(body)['error']}{advice}")
    return RingError(f"{peer.url} is not a ringmr node")
