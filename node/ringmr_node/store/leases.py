"""Leases keep segments that no register refers to yet, or any more, while a transfer needs them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ringmr.model.manifest import COPIES
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import all_of, now

LEASE_SECONDS = 20.0  # How long the blocks of a client that vanished stay.


class Leased(Request[list[str]], frozen=True):
    """The segments that the node holds leases on."""


class Hold(Request[None], frozen=True):
    lease: str
    segments: list[str]


class Release(Request[None], frozen=True):
    """Ends a lease, and hints that there may be garbage."""

    lease: str


class Leases:
    def __init__(self, ring: Ring) -> None:
        self.on_release: Callable[[], None] = lambda: None
        self._ring = ring
        self._leases: dict[str, tuple[float, list[str]]] = {}
        ring.network.serve(Leased, lambda request: self.segments_here())
        ring.network.serve(Hold, lambda request: self.hold(request.lease, request.segments))
        ring.network.serve(Release, self._on_release)

    def hold(self, lease: str, segments: list[str]) -> None:
        _, held = self._leases.get(lease, (0, []))
        self._leases[lease] = now() + LEASE_SECONDS, sorted({*held, *segments})

    def share(self, lease: str, segments: list[str]) -> None:
        """Hold a client's lease on several nodes, so that it outlives this one."""
        self.hold(lease, segments)
        self._ring.network.tell(self._ring.view.clockwise(0)[:COPIES], Hold(lease, segments))

    def release(self, lease: str = "") -> None:
        self._ring.network.tell(self._ring.view.peers, Release(lease))
        self._on_release(Release(lease))

    @contextmanager
    def holding(self, segments: list[str]) -> Iterator[None]:
        if not segments:
            yield
            return
        lease = self._ring.new_id()
        self._leases[lease] = float("inf"), segments
        try:
            yield
            assert lease in self._leases, "a node's own lease lasts as long as its work"
        finally:
            self.release(lease)

    def _on_release(self, request: Release) -> None:
        self._leases.pop(request.lease, None)
        self.on_release()

    async def segments(self) -> set[str]:
        """Those that any node in reach holds a lease on."""
        held = await all_of(self._ring.network.call(node, Leased()) for node in self._ring.view.up)
        return {segment for segments in held for segment in segments}

    def segments_here(self) -> list[str]:
        self._leases = {lease: held for lease, held in self._leases.items() if held[0] > now()}
        return [segment for _, segments in self._leases.values() for segment in segments]
