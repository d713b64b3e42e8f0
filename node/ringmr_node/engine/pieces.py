"""Pushing each piece to its slot's owner and a node in another zone, restoring copies, and fetching them."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable

from ringmr.errors import RingError
from ringmr.model.manifest import Segment
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import now, outcomes
from ringmr_node.engine.decisions.facts import Lost
from ringmr_node.engine.decisions.owners import PIECE_COPIES
from ringmr_node.engine.decisions.stage import Located
from ringmr_node.engine.job import Job
from ringmr_node.engine.piece_files import Held, PieceFiles, Ref, batches
from ringmr_node.store.disk import Disk

LOSS_SECONDS = 3.0  # How long a piece's replicas may be out of reach, as when a link flaps.
_TRANSFERS_MAX = 4  # Batches in memory at a time. Past this, senders wait.


class StorePieces(Request[None], frozen=True):
    lane = "bulk"
    seconds = 20.0
    job: Segment
    pieces: list[Held]


class FetchPieces(Request[list[Held]], frozen=True):
    lane = "bulk"
    seconds = 20.0
    job: Segment
    pieces: list[Ref]
    asker: NodeId


class LackedPieces(Request[list[Ref]], frozen=True):
    job: Segment
    pieces: list[Ref]


class Pieces:
    def __init__(self, ring: Ring, disk: Disk, has_ended: Callable[[str], bool]) -> None:
        self.files = PieceFiles(disk)
        self.sent: Counter[NodeId] = Counter()  # Bytes, since the node started.
        self._ring = ring
        self._has_ended = has_ended
        self._transfers = asyncio.Semaphore(_TRANSFERS_MAX)
        ring.network.serve(StorePieces, lambda request: self._keep(request.job, request.pieces))
        ring.network.serve(
            FetchPieces, lambda request: self._read_for(request.asker, request.job, request.pieces)
        )
        ring.network.serve(LackedPieces, lambda request: self.files.lacking(request.job, request.pieces))

    async def _read_for(self, node: NodeId, job: str, refs: list[Ref]) -> list[Held]:
        held = await self.files.read(job, refs)
        self.sent[node] += sum(len(piece.data) for piece in held)
        return held

    async def _keep(self, job: str, pieces: list[Held]) -> None:
        if not self._has_ended(job):
            await self.files.write(job, pieces)
        if self._has_ended(job):
            await self.files.remove(job)

    async def push(self, job: Job, refs: list[Ref], *, ask_first: bool = False) -> RingError | None:
        """Send pieces that are here to where they belong. If some node did not take them, returns why."""
        view = self._ring.view
        bound: dict[NodeId, list[Ref]] = defaultdict(list)
        for ref in refs:
            for node in job.owners.of_slot(view, ref[1].slot)[:PIECE_COPIES]:
                if node != view.me:
                    bound[node].append(ref)

        async def send(node: NodeId, refs: list[Ref]) -> None:
            if ask_first:
                refs = await self._ring.network.call(node, LackedPieces(job.id, refs))
            for batch in batches(refs):
                async with self._transfers:
                    await self._ring.network.call(
                        node, StorePieces(job.id, await self._read_for(node, job.id, batch))
                    )

        return next(filter(None, await outcomes(send(node, refs) for node, refs in bound.items())), None)

    async def restore(self, job: Job) -> bool:
        """After a change of members, give each piece that is still to be read its two copies again."""
        stages = job.progress.stages
        unread = {
            upstream
            for index, spec in enumerate(job.plan.stages)
            if not ((stage := stages[index]) and stage.output)
            for upstream in spec.upstream
        }
        refs = [
            (receipt.attempt, piece)
            for task, receipts in job.progress.receipts.items()
            if task.stage in unread
            for receipt in receipts
            if receipt.inline is None and receipt.attempt not in job.progress.lost
            for piece in receipt.pieces
        ]
        lacking = set(await self.files.lacking(job.id, refs))
        return not await self.push(job, [ref for ref in refs if ref not in lacking], ask_first=True)

    async def gather(self, job: Job, wanted: list[Located]) -> int | None:
        """Bring pieces here, and return how many bytes that took. None if some had to be declared lost."""
        receipts = {receipt.attempt: receipt for receipt, _ in wanted}
        lacking = await self.files.lacking(
            job.id, [(r.attempt, piece) for r, piece in wanted if r.inline is None]
        )
        fetched, deadline = sum(piece.size for _, piece in lacking), now() + LOSS_SECONDS
        while lacking:
            view, slots = self._ring.view, sorted({piece.slot for _, piece in lacking})
            producers = [receipts[attempt].node for attempt, _ in lacking]
            likely = [
                *(node for slot in slots for node in job.owners.of_slot(view, slot)[:PIECE_COPIES]),
                *producers,
            ]
            owners = [node for slot in slots for node in job.owners.planned_for_slot(slot)]
            all_answered = all(map(view.is_up, producers + owners))
            for node in dict.fromkeys([*likely, *job.owners.of_slot(view, slots[0])]):
                if lacking and node != view.me and view.is_up(node):
                    all_answered &= await self._fetch(job, node, lacking)
                    lacking = await self.files.lacking(job.id, lacking)
            if lacking and (all_answered or now() > deadline):
                for attempt in dict.fromkeys(attempt for attempt, _ in lacking):
                    job.state(Lost(attempt, receipts[attempt].task))
                return None
            if lacking:
                await asyncio.sleep(0.2)
        return fetched

    async def _fetch(self, job: Job, node: NodeId, refs: list[Ref]) -> bool:
        for batch in batches(refs):
            async with self._transfers:
                try:
                    held = await self._ring.network.call(node, FetchPieces(job.id, batch, self._ring.me))
                except RingError:
                    return False
                await self._keep(job.id, held)
        return True
