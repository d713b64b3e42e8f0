"""This node's indexes. For each view it indexes its share: the partitions that the layout has it serve."""

import asyncio
import logging
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from ringmr.errors import BadInput, Conflict, RingError, Unavailable
from ringmr_node.cluster.layout import Layout
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import now, quietly
from ringmr_node.frontends.couchdb.calls import Read, Refresh
from ringmr_node.frontends.couchdb.model import Answer, Definition, Reading, Shards
from ringmr_node.store.registers.storage import KEYS_SPACE
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import R, WorkerCall, Workers

log = logging.getLogger(__name__)

FOLDER = "views"
_FORMAT = 3  # Raise it when a view would give other rows. Old indexes are then removed and built anew.
_REPLIES = "view-replies"
_REPLY_IDLE_SECONDS = 3600.0  # The rest of a reply that nobody has read from for so long is given up.


class AskView(Request[Answer], frozen=True):
    lane = "bulk"
    seconds = 7 * 86400.0  # The index may have to be built. A node's death ends the wait.
    epoch: int
    segment: str
    definition: Definition
    collation: str
    reading: Reading
    update: str
    reply: str  # Names the file for the rest of the reply.


class ReadPage(Request[bytes], frozen=True):
    lane = "bulk"
    seconds = 60.0
    reply: str
    extent: tuple[int, int]


class DropReply(Request[None], frozen=True):
    reply: str


@cache
def collation() -> str:
    """Sort keys differ between releases of ICU, which comes with DuckDB."""
    try:
        return ".".join(version("duckdb").split(".")[:2])
    except PackageNotFoundError:
        raise BadInput("this node lacks the package duckdb; install ringmr[js] on every node") from None


def index_name(segment: str, signature: str) -> str:
    return f"{segment}-{signature}-{collation()}-{_FORMAT}"


def served_by(layout: Layout, node: NodeId) -> list[int]:
    """Each partition has one server among its replicas, which stays the same for as long as it can."""
    return [
        partition
        for partition, group in enumerate(layout.replica_sets)
        if node == max(group.replicas, key=lambda replica: xxh3_64_intdigest(replica.encode(), partition))
    ]


@dataclass(slots=True)
class _Index:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    share: str = ""
    reached: dict[int, int] = field(default_factory=dict)


class Indexes:
    def __init__(self, ring: Ring, store: Store, workers: Workers) -> None:
        self._ring = ring
        self._disk = store.disk
        self._reclaimer = store.reclaimer
        self._storage = store.replica.storage
        self._workers = workers
        self._known: dict[str, _Index] = {}
        self._users = Counter[str]()
        self._replies: dict[str, float] = {}  # When each was last read from.
        self._served: tuple[int, list[int], str] = (0, [], "")
        ring.network.serve(AskView, self._on_ask)
        ring.network.serve(ReadPage, self._on_page)
        ring.network.serve(DropReply, self._on_drop)

    def _share(self, epoch: int) -> tuple[list[int], str]:
        layout = self._ring.layout
        layout.check_epoch(epoch)
        if self._served[0] != epoch:
            partitions = served_by(layout, self._ring.me)
            self._served = epoch, partitions, xxh3_64_hexdigest(repr(partitions).encode())
        return self._served[1:]

    def _path(self, name: str) -> str:
        return self._disk.locate(f"{FOLDER}/{name}/index.sqlite")

    async def _on_ask(self, request: AskView) -> Answer:
        if request.collation != collation():
            raise RingError(f"views need one release of DuckDB, not {request.collation} and {collation()}")
        name = index_name(request.segment, request.definition.signature)
        _, share = self._share(request.epoch)
        file = self._disk.locate(f"{_REPLIES}/{request.reply}")
        call = Read(request.definition, self._path(name), share, request.reading, file)
        index, answer = self._known.setdefault(name, _Index()), None
        self._users[name] += 1
        try:
            if request.update == "true":
                await self._refresh(name, request)
            if (answer := await self._run(call)) is None:
                async with index.lock:  # It is half way through a change, or of another share.
                    await self._catch_up(name, request)
                    answer = await self._run(call)
        finally:
            self._users -= Counter([name])
            if answer is None:
                await self._on_drop(DropReply(request.reply))
        if answer is None:
            raise Conflict("the view's index has changed")
        if request.update == "lazy":
            update = replace(request, update="true", reading=Reading([]))
            self._ring.supervisor.spawn(quietly(self._on_ask(update)))
        if answer.pages:
            self._replies[request.reply] = now()
        return answer

    async def _run(self, call: WorkerCall[R]) -> R:
        return await self._reclaimer.retry_when_full(lambda: self._workers.call(call), None)

    def _wanted(self, request: AskView) -> Shards:
        shards = self._storage.spaces.get(KEYS_SPACE + request.segment, {})
        mine = (shards[at] for at in self._share(request.epoch)[0] if at in shards)
        return {shard.number: (shard.first, shard.end, shard.last) for shard in mine}

    async def _refresh(self, name: str, request: AskView) -> None:
        index, wanted, (_, share) = self._known[name], self._wanted(request), self._share(request.epoch)

        def is_fresh() -> bool:
            reached = index.reached
            return (index.share, set(reached)) == (share, set(wanted)) and all(
                reached[number] >= last for number, (_, _, last) in wanted.items()
            )

        if not is_fresh():
            async with index.lock:
                if not is_fresh():
                    await self._catch_up(name, request)

    async def _catch_up(self, name: str, request: AskView) -> None:
        index, wanted = self._known[name], self._wanted(request)
        index.share, database = "", self._disk.locate("node.sqlite")
        self._storage.flush(KEYS_SPACE + request.segment)
        await self._ring.database.sync()  # The worker sees only what is committed.
        while not index.share:
            _, share = self._share(request.epoch)
            call = Refresh(request.definition, self._path(name), database, share, wanted)
            try:
                progress = await self._run(call)
            except Conflict:  # The worker met damage, and took it for the index's.
                await self._ring.database.verify()
                raise
            for line in progress.log:
                log.warning("view %.8s: %r", request.definition.signature, line)
            if progress.done:
                index.share, index.reached = share, progress.reached

    async def _on_page(self, request: ReadPage) -> bytes:
        if request.reply in self._replies:
            self._replies[request.reply] = now()
            (data,) = await self._disk.read(f"{_REPLIES}/{request.reply}", [request.extent])
            if len(data) == request.extent[1]:
                return data
        raise Unavailable(f"node {self._ring.me} no longer has the rest of the view's reply")

    async def _on_drop(self, request: DropReply) -> None:
        self._replies.pop(request.reply, None)
        await self._disk.remove(f"{_REPLIES}/{request.reply}")

    def names(self) -> list[str]:
        return self._disk.names(FOLDER)

    async def remove(self, name: str) -> None:
        """Unless it is in use."""
        if name not in self._users:
            index = self._known.setdefault(name, _Index())
            async with index.lock:
                index.share = ""
                await self._disk.remove(f"{FOLDER}/{name}")
            if name not in self._users:
                del self._known[name]

    async def drop_idle_replies(self) -> None:
        for reply in self._disk.names(_REPLIES):
            if now() - self._replies.setdefault(reply, now()) > _REPLY_IDLE_SECONDS:
                await self._on_drop(DropReply(reply))
