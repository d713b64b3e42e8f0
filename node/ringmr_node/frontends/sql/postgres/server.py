"""A connection until its client has shown the token. No SQL is looked at before that.

A node with TLS takes nothing in clear text but a request to cancel, since older clients send those so. The
request's key is random, and can only end one query.
"""

import asyncio
import hashlib
import hmac
import re
import secrets
import socket
import ssl
from contextlib import closing, suppress
from functools import cache

from ringmr.errors import Unavailable
from ringmr_node.frontends.sql.frontend import Sql
from ringmr_node.frontends.sql.postgres.errors import Fatal, PostgresError, State, stopping
from ringmr_node.frontends.sql.postgres.protocol import messages, replies
from ringmr_node.frontends.sql.postgres.protocol.scram import Exchange, Keys
from ringmr_node.frontends.sql.postgres.queries import Queries
from ringmr_node.frontends.sql.postgres.session import Session
from ringmr_node.frontends.sql.postgres.statements.commands import Login
from ringmr_node.frontends.sql.postgres.statements.settings import Settings
from ringmr_node.frontends.sql.postgres.wire import Wire
from ringmr_node.node import Node
from ringmr_node.web.memory_budget import MemoryBudget
from ringmr_node.web.protocols import Caller

_NOT_SETTINGS = "user", "database", "options", "replication"
_EXTENSION = "_pq_."  # Begins the name of an option that extends the protocol.
_OPTION = re.compile(r"(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)")


@cache
def _end_point(context: ssl.SSLContext) -> bytes | None:
    """The hash that binds a login to the context's certificate (RFC 5929), which only a handshake reveals."""
    from cryptography import x509

    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = unchecked.wrap_bio(down, up), context.wrap_bio(up, down, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    certificate = client.getpeercert(binary_form=True) or b""
    if not (algorithm := x509.load_der_x509_certificate(certificate).signature_hash_algorithm):
        return None
    return hashlib.new(
        "sha256" if algorithm.name in ("md5", "sha1") else algorithm.name, certificate
    ).digest()


async def _opening_bytes(accepted: socket.socket) -> bytes:
    """And no more, so that nothing that came in clear text is taken to have come by TLS."""
    data = b""
    while len(data) < messages.OPENING_BYTES:
        if not (
            more := await asyncio.get_running_loop().sock_recv(accepted, messages.OPENING_BYTES - len(data))
        ):
            raise ConnectionResetError
        data += more
    return data


def _settings_for(login: Login, options: dict[str, str], wire: Wire) -> Settings:
    given = {
        name.replace("-", "_"): re.sub(r"\\(.)", r"\1", value)
        for name, value in _OPTION.findall(options.get("options", ""))
    }
    given |= {
        name: value
        for name, value in options.items()
        if name not in _NOT_SETTINGS and not name.startswith(_EXTENSION)
    }
    settings = Settings(login)
    for name, value in given.items():
        try:
            settings.set_default(name, value)
        except PostgresError as error:
            if name.lower() != "timezone":
                raise
            wire.write(replies.warning(error.message))  # JDBC always sends its machine's zone.
    return settings


class Server:
    def __init__(self, node: Node, sql: Sql, budget: MemoryBudget, token: str) -> None:
        self._node = node
        self._queries = Queries(node, sql, budget)
        self._keys = Keys.of(token, secrets.token_bytes(16))
        self._sessions: dict[bytes, tuple[bytes, Session]] = {}  # By the first half of the key that cancels.

    async def serve(self, caller: Caller) -> None:
        decoder = messages.Decoder()
        try:
            wire = await Wire.over(caller.socket, await self._negotiate(caller, decoder))
        except OSError:
            caller.socket.close()
            raise
        with closing(wire):
            try:
                await self._converse(caller, wire, decoder)
            except PostgresError as error:
                wire.write(replies.error(Fatal(error.state, error.message)))
                await wire.linger()
            except asyncio.CancelledError:
                wire.write(replies.error(stopping()))
                raise

    async def _negotiate(self, caller: Caller, decoder: messages.Decoder) -> ssl.SSLContext | None:
        """A client may ask for each kind of encryption once. The decoder gets what it sends instead."""
        unasked = {messages.TLS_REQUEST, messages.GSSAPI_REQUEST}
        while (data := await _opening_bytes(caller.socket)) in unasked:
            unasked.remove(data)
            accepts = data == messages.TLS_REQUEST and caller.tls
            reply = replies.ACCEPTS_TLS if accepts else replies.DECLINES_ENCRYPTION
            await asyncio.get_running_loop().sock_sendall(caller.socket, reply)
            if accepts:
                return caller.tls
        decoder.feed(data)
        return None

    async def _converse(self, caller: Caller, wire: Wire, decoder: messages.Decoder) -> None:
        opening = await wire.receive(decoder.feed, decoder.opening)
        if isinstance(opening, messages.Cancel):
            key, session = self._sessions.get(opening.key[:4], (b"", None))
            if session and hmac.compare_digest(key, opening.key):
                session.cancel()
            return
        if caller.tls and not wire.tls:
            raise Fatal(State.BAD_AUTHORIZATION, "this node speaks only TLS; connect with sslmode=require")
        extensions = [name for name in opening.options if name.startswith(_EXTENSION)]
        if opening.minor_version or extensions:
            wire.write(replies.older_protocol(extensions))
        await self._authenticate(wire, decoder)
        try:
            caller.trust()
        except Unavailable as error:
            raise Fatal(State.TOO_MANY_CONNECTIONS, str(error)) from None
        await self._run_session(wire, decoder, opening.options)

    async def _authenticate(self, wire: Wire, decoder: messages.Decoder) -> None:
        exchange = Exchange(
            self._keys, secrets.token_bytes(18), _end_point(wire.tls.context) if wire.tls else None
        )
        wire.write(replies.sasl_offer(exchange.mechanisms))
        first = await wire.receive(decoder.feed, decoder.password)
        wire.write(replies.sasl_challenge(exchange.challenge(*first.first())))
        final = await wire.receive(decoder.feed, decoder.password)
        wire.write(replies.sasl_outcome(exchange.outcome(final.body)) + replies.AUTHENTICATED)

    async def _run_session(self, wire: Wire, decoder: messages.Decoder, options: dict[str, str]) -> None:
        if not self._node.serving:
            raise Fatal(State.NOT_NOW, "this node is starting or stopping")
        if options.get("replication", "false") not in ("false", "off", "no", "0"):
            raise Fatal(State.NOT_SUPPORTED, "replication is not supported")
        while (process := secrets.randbits(31)).to_bytes(4) in self._sessions:
            pass
        key, user = process.to_bytes(4) + secrets.token_bytes(4), options.get("user") or "ringmr"
        login = Login(user, options.get("database") or user, process)
        session = Session(self._node, self._queries, wire, login, _settings_for(login, options, wire))
        wire.write(replies.cancel_key(key))
        self._sessions[key[:4]] = key, session
        try:
            await session.serve(decoder)
        finally:
            del self._sessions[key[:4]]
