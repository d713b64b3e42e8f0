"""A restore, from its request to its commit.

Tasks check each file and store it: a block as part of the job's result, and a chunk's keys in a space that no
bucket points to yet. No name changes until all have done so, so a damaged backup changes nothing.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import Conflict
from ringmr.model.backups import RestoreRequest
from ringmr.model.buckets import PREFIX, check_bucket
from ringmr.model.manifest import Block, Manifest, check_name
from ringmr.model.plan import JobOptions, JobSpec, Plan
from ringmr.model.sinks import BucketTarget, DatasetTarget, RestoreTarget, Target
from ringmr.model.sources import JobInput
from ringmr_node.frontends.backup import calls
from ringmr_node.frontends.backup.layout import Catalog, SavedDataset, Wanted
from ringmr_node.frontends.backup.sink import FolderUser, decision, graph_of, place_for
from ringmr_node.monitoring.losses import recovery_register
from ringmr_node.store.manifests.root import Root
from ringmr_node.store.registers.storage import Entry, Register
from ringmr_node.worker.protocol import Extent, Report, TaskSpec


class _Change(Struct, frozen=True):
    """To a definition. It is made only from `version`, so a node that commits late undoes nothing."""

    space: str
    key: str
    version: int
    entry: Entry | None

    def apply(self, register: Register) -> Entry | None:
        return self.entry if register.version == self.version else register.entry


class _Decision(Struct, frozen=True):
    roots: dict[str, Root]
    changes: list[_Change]


def _block_digests(catalog: Catalog) -> list[str]:
    """In the order of the job's result."""
    blocks = (block for name in catalog.datasets for block in catalog.stored_blocks(name))
    return list(dict.fromkeys(catalog.blocks[block] for block in blocks))


def _input(wanted: list[tuple[Wanted, int]]) -> list[JobInput]:
    """Each file stands as a block of its size, by which the planner divides them among tasks."""
    notes = ((msgspec.msgpack.encode(each), size) for each, size in wanted)
    blocks = [Block("0" * 8, 0, checksum(note), size, 1, note) for note, size in notes]
    return [JobInput("the backup", Manifest("", blocks))] if blocks else []


def _inputs(catalog: Catalog, buckets: list[BucketTarget]) -> tuple[list[JobInput], list[JobInput]]:
    owners = catalog.needed()

    def wanted(digest: str, bucket: int | None = None) -> tuple[Wanted, int]:
        return Wanted(catalog.files[digest].path, owners[digest], bucket), catalog.files[digest].size

    chunks = []
    for at, bucket in enumerate(buckets):
        # An empty bucket needs a task too, since that enrols the job as its writer.
        own = [wanted(digest, at) for digest in catalog.buckets[bucket.name].chunks or ()]
        chunks += own or [(Wanted("", "", at), 1)]
    return _input(list(map(wanted, _block_digests(catalog)))), _input(chunks)


def _root_of(saved: SavedDataset, stored: Callable[[str], Block]) -> Root:
    """With the blocks where they are now. Others share their segment, so it holds them one by one."""
    old = saved.manifest
    new = [
        block if block.inline else replace(stored(block.name), records=block.records) for block in old.blocks
    ]
    pairs = zip(old.blocks, new, strict=True)
    bounds = {after.name: old.bounds[before.name] for before, after in pairs if before.name in old.bounds}
    return Root(
        **asdict(replace(old, blocks=new, bounds=bounds)),
        is_thinned=True,
        absorber=saved.absorber,
        unindexed=saved.absorbed,
        partitions=saved.partitions,
    )


class Restoring(FolderUser):
    async def submit(self, job: str, request: RestoreRequest) -> None:
        digest, place = checksum(msgspec.json.encode(request)), place_for(request)
        async with self._node.jobs.unless_resent(job, digest):
            head, catalog = await self._workers.call(calls.Open(place, request.names))
            if not request.overwrite:
                await self._check_free(catalog)
            target = RestoreTarget(
                place.path,
                self._sealed(place),
                head.catalog,
                head.job,
                request.names,
                request.overwrite,
                self._ring.layout.losses,
                buckets=[
                    self._bucket_target(job, name, request.overwrite)
                    for name, bucket in catalog.buckets.items()
                    if bucket.chunks is not None
                ],
            )
            reserve = partial(self._node.connectors.sinks[DatasetTarget.connector].reserve, job)
            target, datasets = await self._witnessed(target), []
            for name in catalog.datasets:
                reserved = await reserve(DatasetTarget(check_name(name), request.overwrite))
                assert isinstance(reserved, DatasetTarget)
                datasets.append(reserved)
            blocks, chunks = _inputs(catalog, target.buckets)
            options = JobOptions(replace(target, datasets=datasets))
            spec = JobSpec(job, blocks + chunks, graph_of(len(blocks), len(chunks)), options)
            await self._node.jobs.submit(spec, "restore", digest)

    @staticmethod
    def _bucket_target(job: str, name: str, overwrite: bool) -> BucketTarget:
        segment = f"{checksum(f'{job}/{name}'.encode()):016x}"
        return BucketTarget(check_bucket(name), "replace", segment, base=None if overwrite else "")

    async def _definitions(self, catalog: Catalog) -> list[tuple[str, str]]:
        """Those that the ring has for the backup's buckets."""
        return [
            (space, key)
            for space in self._node.definition_spaces
            for key in await self._store.registers.heads(space)
            if key.partition("?")[0] in catalog.buckets
        ]

    async def _check_free(self, catalog: Catalog) -> None:
        buckets = {key.partition("?")[0] for _, key in await self._definitions(catalog)}
        buckets |= catalog.buckets.keys() & (await self._store.buckets.catalog.segments()).keys()
        taken = [info.name for info in await self._store.datasets.all() if info.name in catalog.datasets]
        if taken := [*taken, *(PREFIX + name for name in sorted(buckets))]:
            raise Conflict(
                f"the ring has {', '.join(map(repr, taken)):.500} already, so nothing was restored; "
                "overwrite them with --overwrite, or name only others"
            )

    async def run(self, plan: Plan, spec: TaskSpec, on_split: Callable[[list[int]], None]) -> Report:
        target, report = plan.options.target, await super().run(plan, spec, on_split)
        assert isinstance(target, RestoreTarget)
        if not report.pieces or msgspec.msgpack.decode(spec.blocks[0].read(), type=Wanted).bucket is None:
            return report
        chunks = defaultdict(list)
        for piece in report.pieces:
            inline = report.inline and report.inline[piece.offset : piece.offset + piece.size]
            chunks[piece.slot].append(Extent(spec.path, piece.offset, piece.size, piece.checksum, 1, inline))
        for at, pieces in chunks.items():
            # The buckets' own sink marks each key, so that an attempt which wakes late changes none.
            own = replace(plan, options=replace(plan.options, target=target.buckets[at]))
            sink = self._node.connectors.sinks[BucketTarget.connector]
            written = await sink.run(own, replace(spec, shuffles=[pieces], notes=[]), on_split)
            if written.failure or written.damaged:
                return written
        return Report(inline=b"", counters=report.counters)

    async def prepare(self, job: str, target: Target, result: Manifest) -> Manifest:
        assert isinstance(target, RestoreTarget)
        catalog = await self._call(target, calls.Reopen(self._place(target), target.catalog, target.names))
        if not target.overwrite:
            await self._check_free(catalog)
        blocks = dict(zip(_block_digests(catalog), result.blocks, strict=True))
        stored = {name: blocks[digest] for name, digest in catalog.blocks.items() if digest in blocks}
        assert all(name.endswith(f"{block.checksum:016x}") for name, block in stored.items())
        roots = {name: _root_of(saved, stored.__getitem__) for name, saved in catalog.datasets.items()}
        entries: dict[tuple[str, str], Entry | None] = dict.fromkeys(await self._definitions(catalog))
        for bucket in catalog.buckets.values():
            entries |= {(each.space, each.key): Entry(each.head, each.body) for each in bucket.definitions}
        if not target.names:
            entries[recovery_register(target.losses)] = Entry(b"", target.backup.encode())
        changes = [
            _Change(space, key, (await self._store.registers.read_some(space, [key]))[0].version, entry)
            for (space, key), entry in entries.items()
        ]
        return decision(job, msgspec.msgpack.encode(_Decision(roots, changes)))

    async def commit(self, job: str, target: Target, result: Manifest) -> int:
        assert isinstance(target, RestoreTarget) and result.blocks[0].inline
        decided, conflicts = msgspec.msgpack.decode(result.blocks[0].inline, type=_Decision), []
        targets: list[DatasetTarget | BucketTarget] = [*target.datasets, *target.buckets]
        for own in targets:
            manifest = decided.roots[own.name] if isinstance(own, DatasetTarget) else Manifest("")
            try:
                await self._node.connectors.sinks[own.connector].commit(job, own, manifest)
            except Conflict:
                conflicts.append(own.out)
        for change in decided.changes:
            if PREFIX + change.key.partition("?")[0] not in conflicts:
                await self._store.registers.update(change.space, change.key, change.apply)
        if conflicts:
            raise Conflict(
                f"another request wrote {', '.join(map(repr, conflicts)):.500} while the restore ran, and "
                "that stays; all else was restored"
            )
        return 0
