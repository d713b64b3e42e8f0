"""Typed requests between nodes, as msgpack, over any transport, and by a third node if a link is cut."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar, cast, get_args

import msgspec

from ringmr.errors import BadInput, RingError, Unavailable, error_for
from ringmr_node.cluster.members import Member, NodeId
from ringmr_node.cluster.tasks import Supervisor, now

R = TypeVar("R")

# Each has its own connection, so that a probe never queues behind a block.
Lane = Literal["probe", "control", "bulk"]


class Request(msgspec.Struct, Generic[R], frozen=True, array_like=True, tag=True):
    """A message whose reply is an R."""

    lane: ClassVar[Lane] = "control"
    seconds: ClassVar[float] = 5.0  # Until the caller gives up.
    direct: ClassVar[bool] = False  # If so, it never takes a detour.


class Relay(Request[memoryview | None], frozen=True):
    """Has a node pass a message on, and return the reply untouched."""

    target: NodeId
    its_lane: Lane
    its_seconds: float | None  # None if it wants no reply.
    message: bytes


Q = TypeVar("Q", bound=Request[Any])


class Gone(Unavailable):
    """Nothing listens at the peer's address, or another node does."""


class Transport(Protocol):
    async def exchange(self, peer: Member, lane: Lane, payload: bytes) -> bytes | bytearray | memoryview:
        """The peer's reply. Raises Gone or Unavailable."""

    def send(self, peer: Member, lane: Lane, payload: bytes) -> None:
        """Deliver it if possible, with no reply."""

    def disconnect(self, peer: NodeId) -> None: ...


_encode = msgspec.msgpack.encode
_decode_reply = msgspec.msgpack.Decoder(tuple[int, msgspec.Raw]).decode
_decode_kind = msgspec.msgpack.Decoder(msgspec.defstruct("Kind", [("name", str)], array_like=True)).decode


@cache
def _reply_decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(get_args(kind.__orig_bases__[0])[0])


def _result(kind: type[Request[Any]], reply: bytes | bytearray | memoryview) -> Any:
    status, body = _decode_reply(reply)
    if status:
        raise error_for(status, msgspec.msgpack.decode(body, type=str))
    return _reply_decoder(kind).decode(body)


def fault_text(node: NodeId, error: Exception) -> str:
    return f"a fault in ringmr: {error!r:.200}; the log of node {node} has the traceback"


class Network:
    def __init__(self, me: NodeId, transport: Transport, supervisor: Supervisor) -> None:
        self.me = me
        self.members: dict[NodeId, Member] = {}  # Gossip keeps this.
        self.detours: dict[NodeId, NodeId] = {}  # Nodes out of direct reach, each with the one to go by.
        self.on_gone: Callable[[Member], None] = lambda member: None
        # For what is no RingError, and was raised over one message or one job.
        self.on_fault: Callable[[Exception], None] = supervisor.fail
        self._transport = transport
        self._supervisor = supervisor
        self._handlers: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {}
        self._waiting: dict[NodeId, dict[asyncio.Timeout, float]] = {}  # Each call, with when it began.
        self.serve(Relay, self._on_relay)

    def serve(self, kind: type[Q], handler: Callable[[Q], object]) -> None:
        self._handlers[kind.__name__] = msgspec.msgpack.Decoder(kind).decode, handler

    async def call(self, node: NodeId, request: Request[R], seconds: float | None = None) -> R:
        """Ends early, with Unavailable, if the node is found to be down."""
        if node == self.me:
            result = self._handlers[type(request).__name__][1](request)
            return cast(R, await result if inspect.iscoroutine(result) else result)
        member = self.members.get(node)
        if member is None or not member.up:
            raise Unavailable(f"node {node} is down")
        return await self.call_member(member, request, seconds)

    async def call_member(self, member: Member, request: Request[R], seconds: float | None = None) -> R:
        lane, seconds = request.lane, seconds or request.seconds
        if member.id in self.detours and not request.direct:
            relay = _encode(Relay(member.id, lane, seconds, _encode(request)))
            by = self.members[self.detours[member.id]]
            reply = _result(Relay, await self._exchange(lane, relay, seconds, by, member))
        else:
            reply = await self._exchange(lane, _encode(request), seconds, member)
        return cast(R, _result(type(request), reply))

    async def _exchange(
        self, lane: Lane, payload: bytes, seconds: float, *way: Member
    ) -> bytes | bytearray | memoryview:
        """With the first node of `way`. Giving up on any of them ends it."""
        timeout = asyncio.timeout(seconds)
        try:
            async with timeout:
                for member in way:
                    self._waiting.setdefault(member.id, {})[timeout] = now()
                try:
                    return await self._transport.exchange(way[0], lane, payload)
                finally:
                    for member in way:
                        calls = self._waiting.get(member.id, {})
                        calls.pop(timeout, None)
                        if not calls:  # Or each look for silent nodes would go through the whole ring.
                            self._waiting.pop(member.id, None)
        except TimeoutError:
            who = f"node {way[-1].id} at {way[-1].url}" if way[-1].id else way[-1].url
            raise Unavailable(f"{who} did not answer") from None
        except Gone:
            self.on_gone(way[0])
            raise

    def tell(self, nodes: Iterable[NodeId], request: Request[None]) -> None:
        payload, lane = _encode(request), request.lane
        for node in nodes:
            if by := self.detours.get(node):
                self._transport.send(self.members[by], lane, _encode(Relay(node, lane, None, payload)))
            elif node != self.me and node in self.members:
                self._transport.send(self.members[node], lane, payload)

    def _on_relay(self, relay: Relay) -> Awaitable[object] | None:
        """Always directly, so that no message goes in circles."""
        target = self.members.get(relay.target)
        if target is None or not target.up or target.id in self.detours:
            raise Unavailable(f"node {relay.target} is out of reach of node {self.me} too")
        if relay.its_seconds is not None:
            return self._exchange(relay.its_lane, relay.message, relay.its_seconds, target)
        self._transport.send(target, relay.its_lane, relay.message)
        return None

    def silent_since(self, time: float) -> list[NodeId]:
        """The nodes that have left a call unanswered since then."""
        return [node for node, calls in self._waiting.items() if next(iter(calls.values())) < time]

    def go_round(self, node: NodeId, by: NodeId) -> None:
        """Reach a node through another, until it is taken from `detours`."""
        if self.detours.get(node) != by:
            self.give_up_on(node)
            self.detours[node] = by

    def give_up_on(self, node: NodeId) -> None:
        """End the calls to a node and through it."""
        self.detours = {to: by for to, by in self.detours.items() if node not in (to, by)}
        for timeout in self._waiting.pop(node, {}):
            if not timeout.expired():
                timeout.reschedule(now())
        self._transport.disconnect(node)

    def receive(self, payload: bytes | bytearray | memoryview, reply: Callable[[bytes], object]) -> None:
        """Handle a peer's request. One that needs no waiting is handled at once, and so in order."""
        try:
            try:
                decode, handler = self._handlers[_decode_kind(payload).name]  # type: ignore[attr-defined]
                request = decode(payload)
            except (KeyError, ValueError, msgspec.DecodeError, RecursionError) as error:
                raise BadInput(f"not a message of this protocol: {error}") from None
            result = handler(request)
        except Exception as error:
            reply(self._refusal(error))
        else:
            if inspect.iscoroutine(result):
                self._supervisor.spawn(self._reply_later(result, reply)).add_done_callback(
                    lambda _: result.close()
                )
            else:
                reply(_encode((0, result)))

    async def _reply_later(self, result: Awaitable[object], reply: Callable[[bytes], object]) -> None:
        try:
            reply(_encode((0, await result)))
        except Exception as error:
            reply(self._refusal(error))

    def _refusal(self, error: Exception) -> bytes:
        if isinstance(error, RingError):
            return _encode((error.status, str(error)))
        self.on_fault(error)
        return _encode((Unavailable.status, fault_text(self.me, error)))
