"""A backup, from its request to its commit.

The accepting node lists the datasets and buckets, and has a draft of the catalog written. Tasks copy what the
folder lacks, and their reports are the job's result. Any node completes the catalog from those, and proposes
a head. Until that is written, the folder's backup is the one before, with all its files.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import Conflict, NotFound, RingError
from ringmr.model.backups import BackupRequest
from ringmr.model.buckets import PREFIX, Selection
from ringmr.model.manifest import Manifest
from ringmr.model.plan import JobOptions, JobSpec
from ringmr.model.sinks import BackupTarget, FolderTarget, Target
from ringmr.model.sources import BucketPart, JobInput
from ringmr.urls import is_url
from ringmr_node.cluster.tasks import quietly
from ringmr_node.connectors.buckets.references import parts_of
from ringmr_node.connectors.folders import calls as folder_calls
from ringmr_node.connectors.folders.claims import Claims
from ringmr_node.frontends.backup import calls
from ringmr_node.frontends.backup.layout import (
    FORMAT,
    Catalog,
    Copied,
    Definition,
    Head,
    SavedBucket,
    SavedDataset,
)
from ringmr_node.frontends.backup.sink import (
    TASK_BYTES_MIN,
    FolderUser,
    decision,
    graph_of,
    place_for,
)
from ringmr_node.monitoring.losses import recovery_register

log = logging.getLogger(__name__)


def _block_inputs(contents: Catalog, uncopied: dict[str, str]) -> Iterator[JobInput]:
    """In the order of `uncopied`. Each block counts as one record, so no task gets a part of one."""
    blocks = {block.name: block for each in contents.datasets.values() for block in each.manifest.blocks}
    for name, group in groupby(uncopied, uncopied.__getitem__):
        yield JobInput(
            f"dataset {name!r}", Manifest("", [replace(blocks[each], records=1) for each in group])
        )


def _joined(parts: list[BucketPart]) -> BucketPart:
    """For one task, or a small bucket would become a tiny file for each partition."""
    return replace(parts[0], sizes={at: size for part in parts for at, size in part.sizes.items()})


class Saving(FolderUser):
    @property
    def _claims(self) -> Claims:
        return Claims(self._store, self._ring.wall)

    async def submit(self, job: str, request: BackupRequest) -> None:
        digest, place = checksum(msgspec.json.encode(replace(request, proof=""))), place_for(request)
        claim = FolderTarget(place.path, "", proof=request.proof, staging=self._ring.new_id())
        async with self._node.jobs.unless_resent(job, digest):
            if not is_url(place.path):
                locate = folder_calls.Locate(folder_calls.Place(claim, None), self._store.disk.locate(""))
                claim = replace(claim, path=await self._workers.call(locate))
            await self._claims.make(job, claim)
            spec = None
            try:
                with self._store.leases.holding(held := [job]):  # The lease has this very list.
                    spec = await self._spec(job, replace(place, path=claim.path), claim, request, held)
                    await self._node.jobs.submit(spec, "backup", digest)
            except RingError:
                await quietly(self._claims.release(claim))
                raise
            except asyncio.CancelledError:  # The client has gone.
                if spec is None:  # Otherwise the job may be stored, and needs its claim.
                    self._ring.supervisor.spawn(quietly(self._claims.release(claim)))
                raise

    async def _spec(
        self, job: str, place: calls.Place, claim: FolderTarget, request: BackupRequest, held: list[str]
    ) -> JobSpec:
        losses = self._ring.layout.losses
        contents = Catalog(datasets=await self._datasets(held))
        parts = await self._buckets(contents.buckets, held)
        restored = await self._store.registers.read(*recovery_register(losses))
        ring, successor_of = self._ring.identity.ring, restored.body.decode() if restored else ""
        begin = calls.Begin(place, contents, ring, losses, successor_of, request.overwrite)
        begun, access = await self._workers.call(begin), self._sealed(place)
        target = BackupTarget(place.path, access, begun.draft, begun.number, claim.staging, losses)
        small = [name for name, own in parts.items() if sum(part.size for part in own) < TASK_BYTES_MIN]
        parts |= {name: [_joined(parts[name])] for name in small}
        datasets = list(_block_inputs(contents, begun.uncopied))
        buckets = [JobInput(PREFIX + name, parts=own) for name, own in parts.items()]
        graph = graph_of(len(datasets), len(buckets), msgspec.msgpack.encode(small))
        return JobSpec(job, datasets + buckets, graph, JobOptions(await self._witnessed(target)))

    async def _datasets(self, held: list[str]) -> dict[str, SavedDataset]:
        saved = {}
        for info in await self._store.datasets.all():
            if root := await self._store.datasets.root(info.name):
                held += root.holds
                manifest, absorbed = await self._store.datasets.contents(root)
                saved[info.name] = SavedDataset(manifest, root.absorber, absorbed, root.partitions)
        return saved

    async def _buckets(self, saved: dict[str, SavedBucket], held: list[str]) -> dict[str, list[BucketPart]]:
        """Fills `saved`, and gives the parts of those that have keys."""
        parts, registers = {}, self._store.registers
        for name in await self._store.buckets.catalog.segments():
            with suppress(NotFound):  # It has just been dropped.
                if own := await parts_of(name, Selection(), self._store):
                    held.append(own[0].segment)
                    parts[name] = own
                saved[name] = SavedBucket([])
        for space in self._node.definition_spaces:
            for key in await registers.heads(space):
                if entry := await registers.read(space, key):
                    bucket = saved.setdefault(key.partition("?")[0], SavedBucket())
                    bucket.definitions.append(Definition(space, key, entry.head, entry.body))
        return parts

    async def prepare(self, job: str, target: Target, result: Manifest) -> Manifest:
        assert isinstance(target, BackupTarget)
        await self._claims.confirm(FolderTarget(target.path, "", staging=target.claim))
        if target.losses != self._ring.layout.losses:
            raise Conflict(
                "the ring lost names and keys while this backup was made, when dead nodes were forgotten, "
                f"so {target.path} keeps the backup that it had"
            )
        reports = [await self._store.blocks.load(block) for block in result.blocks]
        copied = [each for data in reports for each in msgspec.msgpack.decode(data, type=list[Copied])]
        finish = calls.Finish(self._place(target), target.number, target.catalog, copied)
        made = datetime.fromtimestamp(self._ring.wall(), UTC).isoformat(timespec="seconds")
        head = Head(
            FORMAT, self._ring.identity.ring, job, made, await self._call(target, finish), target.losses
        )
        return decision(job, msgspec.msgpack.encode(head))

    async def commit(self, job: str, target: Target, result: Manifest) -> int:
        assert isinstance(target, BackupTarget) and result.blocks[0].inline
        head, place = msgspec.msgpack.decode(result.blocks[0].inline, type=Head), self._place(target)
        await self._call(target, calls.Publish(place, target.number, head))
        try:
            await self._workers.call(calls.Prune(place, target.number, head))
        except RingError as error:
            log.warning(
                "job %s: the next backup must delete the old files in %s: %s", job, target.path, error
            )
        return 0
