"""Blocks: storing three copies, and reading any sound one."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

from ringmr.data.encoding.blocks import Bytes, checksum
from ringmr.errors import BadInput, DataLost, DiskFull, RingError, Unavailable
from ringmr.model.manifest import COPIES, Block, BlockName
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import now, outcomes
from ringmr_node.cluster.view import View
from ringmr_node.store.disk import Disk
from ringmr_node.store.leases import Leases

log = logging.getLogger(__name__)

_STORE_SECONDS = 15.0  # Long enough for a frozen node to be found out and passed over.
_CENSUS_NAMES = 2000  # In one message.


class StoreBlock(Request[None], frozen=True):
    lane = "bulk"
    seconds = 60.0
    name: BlockName
    data: memoryview
    nodes: tuple[NodeId, ...]  # Where the writer thinks it belongs.
    leased: bool


class FetchBlock(Request[memoryview | None], frozen=True):
    lane = "bulk"
    seconds = 60.0
    name: BlockName


class WhichBlocks(Request[list[str]], frozen=True):
    """Which of these the node has. With `verified`, it reads them to be sure."""

    seconds = 30.0
    names: list[BlockName]
    verified: bool = False
    lease: str = ""  # If given, the node keeps them under it.
    lasting: bool = False  # The caller means to give up its own copy, so a stopping node claims none.


def placement_in(name: str) -> int:
    return int(name.partition("/")[2].partition("-")[0], 16)


def segment_in(name: str) -> str:
    return name.partition("/")[0]


def is_sound(name: str, data: Bytes) -> bool:
    return checksum(data) == int(name[-16:], 16)


def by_node(names: Iterable[str], nodes_at: Callable[[int], Iterable[NodeId]]) -> dict[NodeId, list[str]]:
    """Groups blocks under each of the nodes that `nodes_at` gives for their placement."""
    grouped = defaultdict(list)
    for name in names:
        for node in nodes_at(placement_in(name)):
            grouped[node].append(name)
    return grouped


def by_nearby_node(view: View, names: Iterable[str]) -> dict[NodeId, list[str]]:
    """With the nodes that follow a block's replicas, since one may have stood in."""
    return by_node(names, lambda placement: view.clockwise(placement)[: 2 * COPIES])


class Blocks:
    def __init__(self, ring: Ring, disk: Disk, leases: Leases) -> None:
        self.on_misplaced: Callable[[], None] = lambda: None
        self.on_missing: Callable[[str], None] = lambda name: None
        self._ring = ring
        self._disk = disk
        self._leases = leases
        self._damaged: set[str] = set()
        self._removing: Counter[str] = Counter()  # Names and segments.
        ring.network.serve(StoreBlock, self._on_store)
        ring.network.serve(FetchBlock, lambda request: self.read_here(request.name))
        ring.network.serve(WhichBlocks, self._on_which)

    def segments_here(self) -> list[str]:
        return self._disk.names("blocks")

    def names_in(self, segment: str) -> list[str]:
        return [f"{segment}/{file}" for file in self._disk.names(f"blocks/{segment}")]

    def names_here(self) -> list[str]:
        names = (name for segment in self.segments_here() for name in self.names_in(segment))
        return [name for name in names if name not in self._damaged]

    def size_here(self, name: str) -> int | None:
        if name in self._damaged or name in self._removing or segment_in(name) in self._removing:
            return None
        return self._disk.size(f"blocks/{name}")

    async def remove_here(self, name_or_segment: str) -> None:
        self._removing[name_or_segment] += 1
        try:
            await self._disk.remove(f"blocks/{name_or_segment}")
        finally:
            self._removing -= Counter([name_or_segment])

    async def store_here(self, name: str, data: Bytes) -> None:
        await self._disk.store(f"blocks/{name}", data)
        self._damaged.discard(name)

    async def read_here(self, name: str) -> bytes | None:
        """The local copy if it is sound. A damaged one stays until repair replaces it, since the read
        may have failed for a passing reason, such as too many open files, and on every node at once."""
        if self._disk.size(f"blocks/{name}") is None:
            return None
        (data,) = await self._disk.read(f"blocks/{name}")
        if is_sound(name, data):
            self._damaged.discard(name)
            return data
        if self.size_here(name) is not None:
            log.warning("block %s is damaged", name)
            self._damaged.add(name)
            self.on_missing(name)
        return None

    async def _on_store(self, request: StoreBlock) -> None:
        if not is_sound(request.name, request.data):
            raise BadInput(f"block {request.name} does not match its checksum")
        if request.leased:
            segment = segment_in(request.name)
            self._leases.hold(segment, [segment])
        await self.store_here(request.name, request.data)
        if request.nodes != self._ring.view.block_replicas(placement_in(request.name)):
            self.on_misplaced()

    async def _on_which(self, request: WhichBlocks) -> list[str]:
        if request.lasting and self._ring.gossip.me.stopping:
            return []
        if request.lease:
            self._leases.hold(request.lease, list(map(segment_in, request.names)))
        if request.verified:
            return [name for name in request.names if await self.read_here(name) is not None]
        return [name for name in request.names if self.size_here(name) is not None]

    async def store(self, name: str, data: Bytes, *, leased: bool = False) -> None:
        """Return once three nodes in three zones have synced it, or as many of both as the ring has."""
        stored: list[NodeId] = []
        errors: dict[NodeId, RingError] = {}
        deadline, placement = now() + _STORE_SECONDS, placement_in(name)
        while True:
            view = self._ring.view
            stored = [node for node in stored if view.is_staying(node) or node in view.reserves]
            if stored and view.are_enough(stored):
                return
            order = [*(view.stand_ins(placement) if errors else view.clockwise(placement)), *view.reserves]
            if not order and view.is_spot(view.me):
                raise Unavailable("only spot nodes are in reach, and they store no data")
            order = order or [view.me]
            chosen = view.spread([*stored, *(node for node in order if node not in errors)])[:COPIES]
            targets = [node for node in chosen if node not in stored]
            if not targets:
                passing = [error for error in errors.values() if not isinstance(error, DiskFull)]
                if not passing or now() > deadline:
                    raise (passing or list(errors.values()))[0]
                errors.clear()
                await asyncio.sleep(0.1)
                continue
            request = StoreBlock(name, memoryview(data), (*stored, *targets), leased)
            results = await outcomes(self._ring.network.call(node, request) for node in targets)
            for node, result in zip(targets, results, strict=True):
                if isinstance(result, BadInput):
                    raise result
                if result is None:
                    stored.append(node)
                else:
                    errors[node] = result

    async def fetch(self, name: str, first: tuple[NodeId, ...] = ()) -> Bytes:
        """From other nodes. DataLost only if no node is out of reach."""
        view = self._ring.view
        expected = *view.block_replicas(placement_in(name)), *self._ring.layout.members
        silent = [node for node in expected if not view.is_up(node)]
        for node in view.search_order(first + view.clockwise(placement_in(name))):
            try:
                data = await self._ring.network.call(node, FetchBlock(name))
            except Unavailable:
                silent.append(node)
                continue
            if data is not None and is_sound(name, data):
                return data
        if (arrived := await self.read_here(name)) is not None:
            return arrived  # It was moving here while the others were asked.
        silent += [member.id for member in view.members.values() if not (member.up or member.has_departed)]
        if down := sorted(set(silent)):
            raise Unavailable(
                f"no node in reach has block {name}; start the nodes that are down ({', '.join(down[:8])}), "
                "or give them up with `ringmr forget`"
            )
        raise DataLost(f"no node has a sound copy of block {name}; `ringmr losses` lists what is lost")

    async def read(self, name: str) -> Bytes:
        if data := await self.read_here(name):
            return data
        fetched = await self.fetch(name)
        self.on_missing(name)
        return fetched

    async def load(self, block: Block) -> Bytes:
        return block.inline or await self.read(block.name)

    def path_here(self, name: str) -> str | None:
        """By which a worker opens the local copy."""
        if self.size_here(name) is None:
            self.on_missing(name)
            return None
        return self._disk.locate(f"blocks/{name}")

    async def locate(
        self,
        asked: Mapping[NodeId, list[str]],
        verified: bool = False,
        lease: str = "",
        lasting: bool = False,
    ) -> dict[str, list[NodeId]]:
        """Which of the nodes asked about each block have it."""
        size = 8 if verified else _CENSUS_NAMES
        found: dict[str, list[NodeId]] = defaultdict(list)

        async def ask(node: NodeId, names: list[str]) -> None:
            for at in range(0, len(names), size):
                some = names[at : at + size]
                has = await self._ring.network.call(node, WhichBlocks(some, verified, lease, lasting))
                for name in set(has).intersection(some):
                    found[name].append(node)

        await outcomes(ask(node, names) for node, names in asked.items())
        return found

    async def confirm(self, names: Iterable[str], lease: str = "") -> list[str]:
        """Bring each block to its full copies, and return those of which none can be found."""
        view = self._ring.view
        stored = dict.fromkeys(names)
        found, missing = await self.locate(by_node(stored, view.block_replicas), lease=lease), []
        if short := [name for name in stored if not view.are_enough(found[name])]:
            found |= await self.locate(by_nearby_node(view, short), lease=lease)
        for name in stored:
            if not self._ring.view.are_enough(found[name]):
                try:
                    data = await self.read(name)
                except (DataLost, Unavailable):
                    missing.append(name)
                else:
                    await self.store(name, data)
        return missing
