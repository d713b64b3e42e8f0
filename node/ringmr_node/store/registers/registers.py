"""Linearizable reads, conditional writes and listings of registers, from any node."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable

from ringmr.errors import Stranded, Unavailable
from ringmr_node.cluster.layout import Layout
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import R, Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import all_of, now, outcomes
from ringmr_node.store.registers import replica
from ringmr_node.store.registers.rounds import Again, Rounds, Route
from ringmr_node.store.registers.storage import Ballot, Entry, Register
from ringmr_node.store.registers.updates import ID_BYTES, Change, Update

PATIENCE_SECONDS = 10.0  # Then an operation gives up with Unavailable.


class Registers:
    def __init__(self, ring: Ring, own: replica.Replica) -> None:
        self._ring = ring
        self._rounds = Rounds(ring, own)
        self._referred: dict[NodeId, tuple[int, list[str]]] = {}  # Each node's last list of segments.

    def new_id(self) -> bytes:
        return self._ring.random.randbytes(ID_BYTES)

    def partition_of(self, key: str) -> int:
        return self._ring.view.partition_of(key)

    async def read(self, space: str, key: str) -> Entry | None:
        await self.settle(space, [update := Update(key)])
        return update.result().entry

    async def update(self, space: str, key: str, change: Change) -> Entry | None:
        """Apply `change` exactly once, atomically, and return the entry that the register has afterwards."""
        await self.settle(space, [update := Update(key, self.new_id(), change=change)])
        return update.result().entry

    async def settle(self, space: str, updates: list[Update]) -> None:
        """Give every update its outcome. Each is atomic by itself, and those of one key apply in order."""

        async def attempt(layout: Layout, tries: int) -> None:
            while left := [update for update in updates if update.outcome is None]:
                await self._try(layout, tries, space, left)

        await self.retrying(attempt)

    async def read_some(self, space: str, keys: list[str]) -> list[Register]:
        """The registers of the first keys: at least one, and all unless they are large."""
        reads = [Update(key) for key in keys]
        while reads and reads[0].outcome is None:
            await self.retrying(lambda layout, tries: self._try(layout, tries, space, reads))
        count = next((at for at, read in enumerate(reads) if read.outcome is None), len(reads))
        return [read.result() for read in reads[:count]]

    async def retrying(self, attempt: Callable[[Layout, int], Awaitable[R]]) -> R:
        deadline, tries = now() + PATIENCE_SECONDS, 0
        while True:
            layout = self._ring.layout
            try:
                if not layout.epoch:
                    raise Again("this node has not joined yet")
                return await attempt(layout, tries)
            except Again as error:
                if not self._ring.agreement.has_majority:
                    down = [node for node in layout.members if not self._ring.view.is_up(node)]
                    raise Unavailable(
                        f"no majority: {len(down)} of {len(layout.members)} members are down "
                        f"({', '.join(down[:8])}); start them, or give them up with `ringmr forget`"
                    ) from None
                if now() > deadline:
                    raise self._out_of_reach(layout, error) from None
            tries += 1
            if self._ring.layout is layout:
                await asyncio.sleep(self._ring.random.uniform(0, min(0.002 * 2 ** min(tries, 10), 0.1)))

    def _out_of_reach(self, layout: Layout, error: Again) -> Unavailable:
        stranded, down = layout.stranded(self._ring.view.is_up)
        if not stranded:
            return Unavailable(f"a name or key is out of reach: {error}")
        return Stranded(
            f"the names and keys of {stranded} of the partitions are only on nodes that are down "
            f"({', '.join(down[:8])}); start them, or give them up with `ringmr forget`"
        )

    async def _try(self, layout: Layout, tries: int, space: str, updates: list[Update]) -> None:
        me, partition_of = self._ring.me, self._ring.view.partition_of
        routes: dict[Route, list[Update]] = {}
        batches: dict[int, list[Update]] = {}
        for update in updates:
            if update.outcome is not None:
                continue
            if (partition := partition_of(update.key)) not in batches:
                group = layout.replica_sets[partition]
                # Writers that collide all turn to the same replica, which then puts them in order.
                first = me if tries == 0 and me in group.replicas else group.replicas[0]
                others = tuple([node for node in group.nodes if node != first])
                route = Route(layout.epoch, space, first, others, first == me and not group.learners)
                batches[partition] = routes.setdefault(route, [])
            batches[partition].append(update)
        if len(routes) == 1:
            await self._rounds.run(*routes.popitem())
        else:
            await all_of(self._rounds.run(route, batch) for route, batch in routes.items())

    async def ask_participants(self, layout: Layout, request: Request[R]) -> list[R]:
        """Within `retrying`: the reply of every replica and learner."""
        return await all_of(self._rounds.call(node, request) for node in sorted(layout.participants()))

    async def heads(self, space: str) -> dict[str, bytes]:
        """Every listed name of a space, with its head. Deleted ones cost nothing."""
        heads, _ = await self.page(space, "", None, -1)
        return {name: head for name, head in heads.items() if head}

    async def page(
        self, space: str, start: str, stop: str | None, limit: int
    ) -> tuple[dict[str, bytes], str | None]:
        """The first live keys of a range in order, with their heads; and the key to go on at, if any."""

        async def attempt(
            layout: Layout, tries: int
        ) -> tuple[dict[str, bytes | None], list[Update], str | None]:
            request = replica.ListHeads(layout.epoch, space, start, stop, limit)
            replies = await self.ask_participants(layout, request)
            rest = min((rest for _, rest in replies if rest is not None), default=None)
            seen: dict[str, list[tuple[Ballot, bytes | None]]] = defaultdict(list)
            for rows, _ in replies:
                for key, ballot, head in rows:
                    if rest is None or key < rest:
                        seen[key].append((ballot, head))
            counts, partition_of = (
                [len(group.nodes) for group in layout.replica_sets],
                self._ring.view.partition_of,
            )
            doubts = [
                Update(key) for key, found in seen.items() if found != found[:1] * counts[partition_of(key)]
            ]
            return {key: seen[key][0][1] for key in sorted(seen)}, doubts, rest

        heads, doubts, rest = await self.retrying(attempt)
        await self.settle(space, doubts)
        for doubt in doubts:
            entry = doubt.result().entry
            heads[doubt.key] = entry.head if entry else None
        return {key: head for key, head in heads.items() if head is not None}, rest

    async def measure(self, spaces: list[str]) -> tuple[Layout, list[dict[int, tuple[int, int]]]]:
        """For each space, the keys and bytes by partition; and a layout no older than any finished write."""

        async def attempt(layout: Layout, tries: int) -> tuple[Layout, list[dict[int, tuple[int, int]]]]:
            replies = await self.ask_participants(layout, replica.MeasureSpaces(layout.epoch, spaces))
            by_space = zip(*replies, strict=True)
            return layout, [{at: size for sizes in each for at, size in sizes.items()} for each in by_space]

        return await self.retrying(attempt)

    async def salvage(self, space: str) -> dict[str, Entry]:
        """The newest entries that the nodes in reach have. It needs no majority, and promises nothing."""
        await outcomes(map(self._ring.agreement.compare, self._ring.view.peers))
        nodes, epoch, call = self._ring.view.up, self._ring.layout.epoch, self._rounds.call
        listings = await all_of(call(node, replica.ListHeads(epoch, space)) for node in nodes)
        keys = sorted({key for rows, _ in listings for key, _, _ in rows})
        newest: dict[str, tuple[Ballot, NodeId]] = {}
        for node in nodes:  # Also one that does not list a key, since it may have the delete.
            ballots = await call(node, replica.ReadBallots(epoch, space, keys))
            for key, ballot in zip(keys, ballots, strict=True):
                newest[key] = max((ballot, node), newest.get(key, (ballot, node)))
        registers = {
            key: (await call(node, replica.ReadRegisters(epoch, space, [key])))[0]
            for key, (_, node) in newest.items()
        }
        return {key: register.entry for key, register in registers.items() if register.entry}

    async def segments(self) -> set[str]:
        """Every segment that any copy of any register refers to."""

        async def ask(node: NodeId, epoch: int) -> tuple[NodeId, tuple[int, list[str]]]:
            known = self._referred.get(node, (0, []))
            return node, await self._rounds.call(node, replica.ListSegments(epoch, known[0])) or known

        found = await self.retrying(
            lambda layout, tries: all_of(ask(node, layout.epoch) for node in sorted(layout.participants()))
        )
        self._referred = dict(found)
        return {segment for _, (_, segments) in found for segment in segments}
