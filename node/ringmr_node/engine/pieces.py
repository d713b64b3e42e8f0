"""Pushing each part to its slot's owner and a node in another zone, restoring copies, and fetching them.

A receipt says only which slots its attempt wrote to. The list of the pieces travels with them, so a node
learns of no piece but those that it holds. A reader needs one part for each chosen receipt that names its
slot, and a part that it cannot find is lost, never empty.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from ringmr.errors import RingError, Unavailable
from ringmr.model.manifest import Segment
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import all_of, now
from ringmr_node.cluster.view import View
from ringmr_node.engine.decisions.facts import AttemptId, Lost, Receipt
from ringmr_node.engine.decisions.owners import PIECE_COPIES
from ringmr_node.engine.job import Job
from ringmr_node.engine.piece_files import Held, Part, PartKey, PieceFiles, Ref, Tally, batches
from ringmr_node.store.disk import Disk

LOSS_SECONDS = 3.0  # How long a piece's replicas may be out of reach, as when a link flaps.
_TRANSFERS_MAX = 4  # Batches in memory at a time. Past this, senders wait.
_RESTORED_PARTS = 256  # After each question of which ones a replica lacks.

Replicas = tuple[NodeId, ...]
Wanted = dict[PartKey, Receipt]


class StorePieces(Request[None], frozen=True):
    lane = "bulk"
    seconds = 20.0
    job: Segment
    pieces: list[Held]
    whole: list[Part]  # Those whose last pieces these are.
    replicas: dict[int, Replicas]  # Where the sender thinks that their slots belong.


class FetchPieces(Request[list[Held]], frozen=True):
    lane = "bulk"
    seconds = 20.0
    job: Segment
    pieces: list[Ref]
    asker: NodeId


class WhichParts(Request[list[Part]], frozen=True):
    """Which of these the node has. After a restart it reads them to be sure."""

    seconds = 20.0
    job: Segment
    keys: list[PartKey]


def by_maker(job: str, wanted: Wanted) -> dict[str, Wanted]:
    """Reused parts stay under the name of the job that made them."""
    found: dict[str, Wanted] = defaultdict(dict)
    for key, receipt in wanted.items():
        found[receipt.made_by.job if receipt.made_by else job][key] = receipt
    return found


def _replicas_of(job: Job, view: View, slot: int) -> Replicas:
    return job.owners.replicas_of_slot(view, slot)


def _is_in_place(sent_to: set[Replicas], replicas: Replicas) -> bool:
    return sent_to == {replicas}


class Pieces:
    def __init__(self, ring: Ring, disk: Disk, is_dropped: Callable[[str], bool]) -> None:
        self.files = PieceFiles(disk, ring.database, ring.identity.boot)
        self.sent: Counter[NodeId] = Counter()  # Bytes, since the node started.
        self._ring = ring
        self._is_dropped = is_dropped
        self._transfers = asyncio.Semaphore(_TRANSFERS_MAX)
        self._restoring = asyncio.Lock()
        # By job and slot: where the parts that are here were sent. () stands for not knowing.
        self._sent_to: dict[str, dict[int, set[Replicas]]] = defaultdict(lambda: defaultdict(set))
        for job, slot in self.files.slots():
            self._sent_to[job][slot].add(())
        ring.network.serve(StorePieces, self._keep)
        ring.network.serve(
            FetchPieces, lambda request: self._read_for(request.asker, request.job, request.pieces)
        )
        ring.network.serve(WhichParts, lambda request: self.files.parts(request.job, request.keys))

    def jobs(self) -> list[str]:
        """Those of which anything is here."""
        return sorted({*self.files.jobs(), *self._sent_to})

    async def remove(self, job: str) -> None:
        if self._sent_to.pop(job, None):
            self.files.forget(job)
        await self.files.remove(job)

    async def _read_for(self, node: NodeId, job: str, refs: list[Ref]) -> list[Held]:
        held = await self.files.read(job, refs)
        self.sent[node] += sum(len(piece.data) for piece in held)
        return held

    def _note(self, job: str, parts: list[Part], replicas: dict[int, Replicas]) -> None:
        self.files.note(job, parts)
        for part in parts:
            self._sent_to[job][part.slot].add(replicas.get(part.slot, ()))

    async def _keep(self, request: StorePieces) -> None:
        if not self._is_dropped(request.job):
            await self.files.write(request.job, request.pieces)
            self._note(request.job, request.whole, request.replicas)
        if self._is_dropped(request.job):
            await self.remove(request.job)

    async def deliver(self, job: Job, parts: list[Part]) -> None:
        """What an attempt has just written here."""
        view = self._ring.view
        self._note(job.id, parts, {part.slot: _replicas_of(job, view, part.slot) for part in parts})
        for ask_first in (False, True, True):
            staying = self._ring.view.staying
            error = await self._push(job, parts, ask_first)
            if not error and staying and staying == self._ring.view.staying:
                return
        # The copy here serves until the others are restored, unless this node may vanish at any moment.
        if self._ring.gossip.me.spot:
            raise error or Unavailable("the nodes that should keep a spot node's output are not steady")

    async def _push(self, job: Job, parts: list[Part], ask_first: bool) -> RingError | None:
        """Send parts that are here to where they belong. If some node did not take them, returns why."""
        view, call = self._ring.view, self._ring.network.call
        replicas = {part.slot: _replicas_of(job, view, part.slot) for part in parts}
        bound: dict[NodeId, list[Part]] = defaultdict(list)
        for part in parts:
            for node in replicas[part.slot]:
                if node != view.me:
                    bound[node].append(part)

        async def send(node: NodeId, parts: list[Part]) -> None:
            if ask_first:
                has = {part.key for part in await call(node, WhichParts(job.id, [p.key for p in parts]))}
                parts = [part for part in parts if part.key not in has]
            tally = Tally(parts)
            for batch in batches(parts):
                async with self._transfers:
                    held = await self._read_for(node, job.id, batch)
                    whole = tally.completed_by(batch, held)
                    await call(
                        node, StorePieces(job.id, held, whole, {p.slot: replicas[p.slot] for p in whole})
                    )

        async def send_in_turn() -> None:
            while left:
                try:
                    await send(node := left.pop(), bound[node])
                except RingError as error:
                    errors.append(error)
                    for part in bound[node]:
                        self._sent_to[job.id][part.slot].add(())

        # In one order for all senders, they would crowd one receiver after another.
        left, errors = self._ring.random.sample(list(bound), len(bound)), list[RingError]()
        await all_of(send_in_turn() for _ in range(min(len(left), _TRANSFERS_MAX)))
        return errors[0] if errors else None

    async def restore(self, job: Job) -> bool:
        """After a change of members, give each part that is still to be read its two copies again.

        Only slots whose replicas have changed are looked at, so one death costs a node a few messages.
        """
        async with self._restoring:
            view, slots = self._ring.view, self._sent_to.get(job.id, {})
            moved = [slot for slot in slots if not _is_in_place(slots[slot], _replicas_of(job, view, slot))]
            needless, is_restored = _needless(job) if moved else set(), True
            for slot in moved:
                slots[slot] = {_replicas_of(job, self._ring.view, slot)}
                keys = [key for key in self.files.keys_in(job.id, slot) if key[0] not in needless]
                parts = await self.files.parts(job.id, keys)
                # Several nodes may hold them. Each goes in an order of its own, and so they share the work.
                starts = list(range(0, len(parts), _RESTORED_PARTS))
                self._ring.random.shuffle(starts)
                for at in starts:
                    is_restored &= not await self._push(job, parts[at : at + _RESTORED_PARTS], ask_first=True)
            return is_restored

    async def gather(self, job: Job, wanted: Wanted) -> tuple[dict[PartKey, Part], int] | None:
        """Bring parts here, and say how many bytes that took. None if some had to be declared lost."""
        found: dict[PartKey, Part] = {}
        fetched, deadline, is_whole = 0, now() + LOSS_SECONDS, True
        for maker, own in by_maker(job.id, wanted).items():
            if gathered := await self._gather(job, maker, own, deadline):
                found |= gathered[0]
                fetched += gathered[1]
            else:
                is_whole = False
        return (found, fetched) if is_whole else None

    async def _gather(
        self, job: Job, maker: str, wanted: Wanted, deadline: float
    ) -> tuple[dict[PartKey, Part], int] | None:
        found: dict[PartKey, Part] = {}
        lacking, fetched = dict(wanted), 0

        def take(parts: list[Part]) -> None:
            for part in parts:
                found[part.key] = part
                del lacking[part.key]

        while True:
            take(await self.files.parts(maker, lacking))
            if not lacking:
                return found, fetched
            view = self._ring.view
            owners = (
                node for slot in {slot for _, slot in lacking} for node in job.owners.planned_for_slot(slot)
            )
            all_answered = all(map(view.is_up, {*owners, *(receipt.node for receipt in lacking.values())}))
            for node, keys in _holders(job, view, lacking):
                if node != view.me and view.is_up(node) and (keys := [key for key in keys if key in lacking]):
                    parts, has_answered = await self._fetch(maker, node, keys)
                    take(parts)
                    fetched += sum(piece.size for part in parts for piece in part.pieces)
                    all_answered &= has_answered
            take(await self.files.parts(maker, lacking))  # One may have been restored meanwhile.
            if lacking and (all_answered or now() > deadline):
                for attempt, task in {each.attempt: each.task for each in lacking.values()}.items():
                    job.state(Lost(attempt, task))
                return None
            if lacking:
                await asyncio.sleep(0.2)

    async def _fetch(self, job: str, node: NodeId, keys: list[PartKey]) -> tuple[list[Part], bool]:
        """The parts that came, and whether the node answered to the end."""
        call, came = self._ring.network.call, list[Part]()
        try:
            listed = await call(node, WhichParts(job, keys))
        except RingError:
            return came, False
        tally = Tally(listed)
        for batch in batches(listed):
            async with self._transfers:
                try:
                    held = await call(node, FetchPieces(job, batch, self._ring.me))
                except RingError:
                    return came, False
                whole = tally.completed_by(batch, held)
                await self.files.write(job, held)
                self._note(job, whole, {})
                came += whole
        return came, True


def _holders(job: Job, view: View, lacking: Wanted) -> Iterator[tuple[NodeId, list[PartKey]]]:
    """Whom to ask for what: the slots' replicas, each part's maker, and nodes that may have stood in."""
    of_replica: dict[NodeId, list[PartKey]] = defaultdict(list)
    of_maker: dict[NodeId, list[PartKey]] = defaultdict(list)
    of_stand_in: dict[NodeId, list[PartKey]] = defaultdict(list)
    for key, receipt in lacking.items():
        for node in _replicas_of(job, view, key[1]):
            of_replica[node].append(key)
        of_maker[receipt.node].append(key)
    yield from of_replica.items()
    yield from of_maker.items()
    for key, receipt in lacking.items():  # By now these are fewer.
        for node in job.owners.of_slot(view, key[1])[PIECE_COPIES:]:
            if node != receipt.node:
                of_stand_in[node].append(key)
    yield from of_stand_in.items()


def _needless(job: Job) -> set[AttemptId]:
    """The attempts whose output is lost, or has been read."""
    stages = job.progress.stages
    unread = {
        upstream
        for index, spec in enumerate(job.plan.stages)
        if not ((stage := stages[index]) and stage.output)
        for upstream in spec.upstream
    }
    read = (receipts for task, receipts in job.progress.receipts.items() if task.stage not in unread)
    return job.progress.lost.union(receipt.attempt for receipts in read for receipt in receipts)
