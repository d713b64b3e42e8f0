"""Connections that behave as TCP's do: ordered, held up by a cut, and losing messages only by breaking."""

from collections import Counter
from functools import partial

from xxhash import xxh3_64

from ringmr.errors import Unavailable
from ringmr_node.cluster.network import Gone

_DIAL_SECONDS = 3.0
OUT, BACK = 0, 1


class Wires:
    """All that lies between the processes."""

    def __init__(self, random, loop, is_traced=False):
        self.random = random
        self.loop = loop
        self.listening = {}  # Processes by URL.
        self.latency = 0.001
        self.loss = 0.0  # The chance that a message breaks its connection.
        self.lateness = 0.0  # The chance that it is up to a second late.
        self.cuts = Counter()  # Of sender and receiver: no packet passes that way.
        self.walls = Counter()  # Of dialler and listener: only connections made the other way work.
        self.rejects = Counter()  # Of dialler and listener: a firewall refuses and resets connections.
        self.vanished = set()  # The URLs of machines that are gone without a word.
        self.stalled = {}
        self.messages = 0
        self.bytes = 0
        self.requests = Counter()  # By kind.
        self.digest = xxh3_64() if is_traced else None  # Of every message and its time.

    def delay(self, payload):
        seconds = self.latency * (0.2 + self.random.random())
        if self.lateness and self.random.random() < self.lateness:
            seconds += self.random.random()
        if payload:
            self.messages += 1
            self.bytes += len(payload)
            if self.digest:
                self.digest.update(payload)
                self.digest.update(self.loop.time().hex().encode())
        return seconds

    def mend(self, cuts, walls):
        self.cuts -= cuts
        self.walls -= walls
        stalled, self.stalled = self.stalled, {}
        for link in stalled:
            link.resume()


class Link:
    # A large ring has millions, so they are small.
    __slots__ = (
        *("_calls", "_closed", "_dialling", "_held", "_key", "_last", "_peer"),
        *("_target", "_transport", "_unsent", "_wires", "_far_loop"),
    )

    def __init__(self, transport, peer, key):
        self._transport, self._wires, self._peer, self._key = transport, transport.wires, peer, key
        self._far_loop = self._wires.loop  # Where what is sent arrives.
        self._last = [0.0, 0.0]
        self._held = None  # Or, for each direction, what a cut has held up.
        self._calls = []
        self._unsent = []  # None once it is connected.
        self._closed = False
        self._target = None
        self._dialling = transport.loop.call_later(_DIAL_SECONDS, self.close)
        self._carry(OUT, self._on_dial, None)

    def _carry(self, way, handler, payload, call=None):
        self._last[way] = max(self._last[way], self._wires.loop.time() + self._wires.delay(payload))
        self._loop_at(way).call_at(self._last[way], self._arrive, way, handler, payload, call)

    def _loop_at(self, way):
        return self._transport.loop if way == BACK else self._far_loop

    def _ends(self, way):
        return (self._peer.url, self._transport.url) if way == BACK else (self._transport.url, self._peer.url)

    def _arrive(self, way, handler, payload, call):
        wires = self._wires
        if self._peer.url in wires.vanished:
            return
        is_cut = (wires.cuts and self._ends(way) in wires.cuts) or (
            wires.walls and self._ends(OUT) in wires.walls
        )
        if is_cut or (self._held and self._held[way]):
            self._held = self._held or ([], [])
            self._held[way].append((handler, payload, call))
            wires.stalled[self] = None
        elif payload and (
            (wires.rejects and self._ends(OUT) in wires.rejects)
            or (wires.loss and wires.random.random() < wires.loss)
        ):
            self._target = None
            self.reset()
        else:
            handler(payload, call)

    def resume(self):
        held, self._held = self._held, None
        for way in () if self._closed else (OUT, BACK):
            for message in held[way]:
                self._loop_at(way).call_soon(self._arrive, way, *message)

    def _on_dial(self, *_):
        process = self._wires.listening.get(self._peer.url)
        is_there = process and self._peer.id in ("", process.node.ring.me)
        if not is_there or self._ends(OUT) in self._wires.rejects:
            return self._carry(BACK, lambda *_: self.close(Gone), None)
        self._target, self._far_loop = process, process.loop
        process.links.append(self)
        process.loop.call_soon(self._carry, BACK, self._on_connected, None)

    def _on_connected(self, *_):
        if not self._closed:
            self._dialling.cancel()
            unsent, self._unsent, self._dialling, self._calls = self._unsent, None, None, []
            for payload, call in unsent:
                if call is None or not call.done():
                    self.send(payload, call)

    def send(self, payload, call):
        if call is not None:
            self._calls.append(call)
        if self._unsent is None:
            self._wires.requests[payload[2 : 2 + payload[1] % 32]] += 1
            self._carry(OUT, self._on_request, payload, call)
        else:
            self._unsent.append((payload, call))

    def _on_request(self, payload, call):
        if self._target:
            reply = len if call is None else partial(self._carry, BACK, self._on_reply, call=call)
            self._target.node.ring.network.receive(payload, reply)

    def _on_reply(self, payload, call):
        if self._target and not call.done():
            self._calls.remove(call)
            call.set_result(payload)

    def reset(self):
        self._carry(BACK, lambda *_: self.close(), None)

    def abort(self):
        if self._unsent is None:
            self._transport.loop.call_soon(self.close)

    def close(self, error=Unavailable):
        if self._closed:
            return
        self._closed = True
        del self._transport.links[self._key]
        for call in self._calls:
            if not call.done():
                call.set_exception(error(f"no connection to {self._peer.url}"))
        if self._unsent is None:
            self._transport.on_broken(self._peer.id)


class Transport:
    def __init__(self, wires, url, loop):
        self.wires, self.url, self.loop = wires, url, loop
        self.links = {}
        self.on_broken = None

    def _link(self, peer, lane):
        if (key := (peer.id, peer.url, lane)) not in self.links:
            self.links[key] = Link(self, peer, key)
        return self.links[key]

    def exchange(self, peer, lane, payload):
        self._link(peer, lane).send(payload, call := self.loop.create_future())
        return call

    def send(self, peer, lane, payload):
        self._link(peer, lane).send(payload, None)

    def disconnect(self, peer):
        for key, link in self.links.items():
            if key[0] == peer:
                link.abort()
