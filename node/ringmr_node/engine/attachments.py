"""Attachments as files on this node. Each is fetched once, and stays as long as its blocks do."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager

from ringmr.data.encoding.blocks import Bytes
from ringmr.data.formats.transfer import read_ahead
from ringmr.errors import BadInput, DataLost, RingError, Unavailable
from ringmr.model.attachments import FOLDER, Attachment, segments_attached
from ringmr.model.graph import Environment
from ringmr.model.manifest import Block, stored_names
from ringmr.model.reports import Failure
from ringmr_node.cluster.ring import Ring
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import STRIKES_MAX, Crashed, R, Report, TaskSpec, WorkerCall, Workers

_BLOCKS_AHEAD = 3  # In the node's memory at a time.
_STARVED_STRIKES = 0.25  # For each second that an attachment is out of reach.


async def check_stored(attachments: tuple[Attachment, ...], store: Store) -> None:
    for attachment in attachments:
        if await store.blocks.confirm(stored_names(attachment.blocks)):
            raise BadInput(
                f"{attachment.label} is not on this ring: its client was closed, was out of touch for too "
                "long, or is another ring's; make it again"
            )


class AttachedFiles:
    def __init__(self, ring: Ring, store: Store) -> None:
        self._ring = ring
        self._store = store
        self._whole: dict[str, Attachment] = {}  # By digest, the least recently used first.
        self._fetches: dict[str, asyncio.Task[RingError | None]] = {}
        self._users: Counter[str] = Counter()
        self._lock = asyncio.Lock()  # One fetch at a time, which bounds the memory that they take.
        self._removing = asyncio.Lock()  # So that a new file never meets the removal of the old.

    async def clear(self) -> None:
        """The files are not synced, so those of an earlier run cannot be trusted."""
        if self._store.disk.names(FOLDER):
            await self._store.disk.remove(FOLDER)

    def _is_whole(self, attachment: Attachment) -> bool:
        digest = attachment.digest
        return digest in self._whole and self._store.disk.size(f"{FOLDER}/{digest}") == attachment.size

    def fetch(self, attachment: Attachment) -> asyncio.Task[RingError | None]:
        async def fetch() -> RingError | None:
            try:
                async with self._lock:
                    if not self._is_whole(attachment):
                        await self._write(attachment)
            except RingError as error:
                return error
            finally:
                del self._fetches[attachment.digest]
            return None

        if attachment.digest not in self._fetches:
            self._fetches[attachment.digest] = self._ring.supervisor.spawn(fetch())
        return self._fetches[attachment.digest]

    def missing(self, attachments: tuple[Attachment, ...]) -> list[Attachment]:
        return [each for each in attachments if not self._is_whole(each)]

    async def _load(self, block: Block) -> Bytes:
        blocks = self._store.blocks
        return block.inline or await blocks.read_here(block.name) or await blocks.fetch(block.name)

    async def _write(self, attachment: Attachment) -> None:
        await self._remove(attachment.digest)
        offset = 0
        try:
            async with aclosing(read_ahead(list(attachment.blocks), self._load, _BLOCKS_AHEAD)) as blocks:
                async for data in blocks:
                    await self._store.disk.write(f"{FOLDER}/{attachment.digest}", [(offset, data)])
                    offset += len(data)
            if offset != attachment.size:
                raise DataLost("its blocks do not have the sizes that the job gives")
        except RingError as error:
            await self._remove(attachment.digest)
            raise type(error)(f"cannot bring {attachment.label} to node {self._ring.me}: {error}") from None
        self._whole[attachment.digest] = attachment

    async def _remove(self, digest: str) -> None:
        self._whole.pop(digest, None)
        async with self._removing:
            await self._store.disk.remove(f"{FOLDER}/{digest}")

    @asynccontextmanager
    async def using(self, attachments: tuple[Attachment, ...]) -> AsyncIterator[None]:
        digests = Counter(each.digest for each in attachments)
        self._users += digests
        try:
            for each in attachments:
                if not self._is_whole(each) and (error := await asyncio.shield(self.fetch(each))):
                    raise error
                self._whole.pop(each.digest, None)
                self._whole[each.digest] = each  # The same content may have come in a newer segment.
            yield
        finally:
            self._users -= digests

    def segments_here(self) -> list[str]:
        return [each.segment for each in self._whole.values()]

    async def remove_here(self, segment: str, /) -> None:
        for digest in [digest for digest, each in self._whole.items() if each.segment == segment]:
            if digest not in self._users:
                await self._remove(digest)

    async def evict(self, in_use: set[str]) -> bool:
        """For a full disk: one file that no unfinished job needs. It can be fetched again."""
        for digest, attachment in self._whole.items():
            if digest not in self._users and attachment.segment not in in_use:
                await self._remove(digest)
                return True
        return False


class WorkersWithAttachments:
    """The node's workers, each of whose tasks and calls first has its attachments brought here."""

    def __init__(self, workers: Workers, ring: Ring, store: Store) -> None:
        self.count, self.gpus = workers.count, workers.gpus
        self.permits, self.secrets = workers.permits, workers.secrets
        self.cut_short, self.traces = workers.cut_short, workers.traces
        self.files = AttachedFiles(ring, store)
        self._workers = workers
        self._ring = ring
        self._leases = store.leases
        self._fetches: dict[str, list[asyncio.Task[RingError | None]]] = {}  # By job.

    async def resolve(self, environment: Environment) -> Environment:
        return await self._workers.resolve(environment)

    def prepare(self, job: str, environment: Environment) -> bool:
        """If a fetch fails, the job's tasks try again and report why."""
        if environment.attachments and job not in self._fetches:
            self._fetches[job] = list(map(self.files.fetch, self.files.missing(environment.attachments)))
        is_installed = self._workers.prepare(job, environment)
        return is_installed and all(fetch.done() for fetch in self._fetches.get(job, ()))

    def forget(self, job: str) -> None:
        self._fetches.pop(job, None)
        self._workers.forget(job)

    async def run(self, spec: TaskSpec, on_split: Callable[[list[int]], None]) -> Report:
        if not spec.environment.attachments:
            return await self._workers.run(spec, on_split)
        try:
            async with self.files.using(spec.environment.attachments):
                return await self._workers.run(spec, on_split)
        except DataLost as error:
            raise Crashed(Failure(str(error)), STRIKES_MAX / 2) from None
        except Unavailable as error:
            await asyncio.sleep(1)
            # A node that is cut off must not fail a job that the others can finish.
            strikes = _STARVED_STRIKES if self._ring.agreement.has_majority else 0
            raise Crashed(Failure(str(error)), strikes) from None

    async def call(self, call: WorkerCall[R], job: str = "", environment: Environment | None = None) -> R:
        attachments = environment.attachments if environment else ()
        with self._leases.holding(segments_attached(attachments)):
            async with self.files.using(attachments):
                return await self._workers.call(call, job, environment)
